"""Rules that an analyst writes, before or after the traffic."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from hullwatch.data.domains import registered_domain
from hullwatch.data.label import new_batch
from hullwatch.detectors.registry import DETECTORS
from hullwatch.errors import HullwatchError
from hullwatch.incidents.incident import Incident
from hullwatch.incidents.rule import Rule
from hullwatch.profiles.devices import ADDRESSES, DEVICES, Devices
from hullwatch.profiles.memory import Memory
from hullwatch.store.profile_store import ProfileStore
from hullwatch.text import counted, moment
from hullwatch.triage.review_service import ReviewService
from hullwatch.triage.rule_files import rule_of
from hullwatch.triage.wording import parse_time

FIELDS = ("source", "destination", "name", "port", "kind", "site", "until", "note")


@dataclass(frozen=True)
class Preview:
    """What rules would have matched among the stored incidents."""

    new: list[Rule]
    """Those that are not there already."""
    matched: list[Incident]
    silenced: list[Incident]
    """Those that would leave the list."""
    warnings: list[str]

    @property
    def sentence(self) -> str:
        if not self.matched:
            return "That matches no stored incident."
        matched = counted(len(self.matched), "stored incident")
        return f"That matches {matched}, and takes {len(self.silenced):,} off the list."


def typed_rule(review: ReviewService, **typed: str) -> Rule:
    """From the `FIELDS` as they were typed. The kind may be a class that the model gives."""
    fields: dict[str, object] = {key: text.strip() for key, text in typed.items() if text.strip() and key != "until"}
    if isinstance(port := fields.get("port"), str) and port.isdecimal() and len(port) < 10:
        fields["port"] = int(port)
    if fields.get("kind") not in DETECTORS and fields.get("kind") in review.classes():
        fields["class"] = fields.pop("kind")
    fields["device"] = _device_at(review, str(fields.get("source", "")), str(fields.get("site", "")))
    until = typed.get("until", "").strip()
    return replace(rule_of(fields), until=parse_time(until, ahead=True, end_of_day=True) if until else None)


def _device_at(review: ReviewService, address: str, site: str) -> str:
    """Across sites, one address may be several devices."""
    store, memory = ProfileStore(review.state.recent_db), Memory(0)
    if not address or len(sites := [site] if site else store.sites()) != 1:
        return ""
    store.load(sites[0], memory, only=(ADDRESSES, DEVICES))
    return Devices(memory).holder_of(address)


def preview(review: ReviewService, rules: Sequence[Rule]) -> Preview:
    store, step = review.state.incidents, new_batch()
    known = {(pattern, rule.site or None, rule.until) for rule in store.rules() for pattern in rule.patterns}
    distinct = {(rule.patterns[0], rule.site, rule.until): rule for rule in rules}
    fresh = [rule for key, rule in distinct.items() if key not in known]
    new = [
        replace(rule, id=f"{step}-{number}" if len(fresh) > 1 else step, author=review.author, time=time.time())
        for number, rule in enumerate(fresh, 1)
    ]
    matched, sites, warnings = store.covered(new), store.sites(), []
    for rule in new:
        if (zone := rule.patterns[0].zone) and registered_domain(f"any.{zone}") == f"any.{zone}":
            warnings.append(f"Anyone can get a name below {zone}, and so can an intruder.")
        if rule.site and rule.site not in sites:
            warnings.append(f"No stored incident is of the site {rule.site}.")
        if rule.until is not None and rule.until < time.time():
            warnings.append(f"It covers only traffic from before {moment(rule.until)} UTC.")
    if confirmed := [each.id for each in matched if each.decision in review.classes()]:
        warnings.append(
            f"It silences the alerts of {counted(len(confirmed), 'confirmed attack')}, such as {confirmed[0]}."
        )
    silenced = [each for each in store.silenced_by(new) if not each.decision]
    return Preview(new, matched, silenced, list(dict.fromkeys(warnings)))


def preview_one(review: ReviewService, rule: Rule) -> Preview:
    if not (found := preview(review, [rule])).new:
        raise HullwatchError("There is such a rule already. Nothing was added.")
    return found

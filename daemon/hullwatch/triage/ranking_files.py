"""What a site's decisions taught, as JSON Lines that another site can import."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.addresses import Addresses
from hullwatch.data.domains import is_registrable
from hullwatch.data.label import new_batch
from hullwatch.data.snapshot import IMPORTED, Example, Snapshot
from hullwatch.detectors.detector import DAY
from hullwatch.errors import HullwatchError
from hullwatch.incidents.learned import SOURCES
from hullwatch.learning.fit_ranking import MAX_DISMISSALS, controllers_of
from hullwatch.model.ranking import key_of
from hullwatch.profiles.home import at_home
from hullwatch.profiles.host_roles import ROLES
from hullwatch.store.incidents.decisions import Decision
from hullwatch.store.incidents.imports import not_overruled
from hullwatch.text import counted
from hullwatch.triage.review_service import ReviewService

MAX_EXAMPLES = 100_000
UNCHANGED = "Nothing was imported."

Id = Annotated[str, Meta(pattern=r"\A[0-9a-f]{12}\Z")]
Word = Annotated[str, Meta(max_length=1000)]
Value = Annotated[str, Meta(pattern=r"\A[a-z]+:.", max_length=1000)]
Amount = Annotated[float, Meta(ge=0, le=1e18)]
Weight = Annotated[float, Meta(ge=-1000, le=1000)]


class SharedExample(Struct, kw_only=True, forbid_unknown_fields=True):
    """The part of a `Snapshot` that may leave its site, and what was decided."""

    origin: Id
    id: Id
    attack: bool
    source: Word
    evidence: Weight
    signs: Annotated[dict[Word, Weight], Meta(max_length=100)]
    period: Amount
    sent: Amount
    received: Amount
    connections: Annotated[int, Meta(ge=0, le=10**18)]
    grounds: Annotated[tuple[Word, ...], Meta(max_length=1000)]
    shares: Annotated[tuple[Value, ...], Meta(max_length=100)]
    indicators: Annotated[tuple[Value, ...], Meta(max_length=1000)]
    role: Word = ""
    end: Amount


@dataclass(frozen=True)
class Import:
    """One site's part of a file."""

    decision: Decision
    examples: list[Example]
    overruled: int
    replaces: Decision | None


def exported(review: ReviewService) -> Iterator[bytes]:
    """The site's own decisions that stand, without hosts, home addresses, private names, notices and times of day."""
    store, home = review.state.decisions, review.pipeline.network.home
    origin = store.imports.origin()
    controllers = controllers_of(examples := [each for each in _own(review) if not each.is_set_aside])
    for example in examples:
        snapshot = example.snapshot
        indicators = [each for each in snapshot.indicators if example.is_attack and each in controllers]
        fields = asdict(snapshot) | _outside(snapshot.shares, indicators, home)
        fields |= {"grounds": [each for each in snapshot.grounds if not each.startswith("notice:")]}
        fields |= {"origin": origin, "id": sha256(example.decision.encode()).hexdigest()[:12]}
        fields |= {"attack": example.is_attack, "end": snapshot.end // DAY * DAY}
        if fields["shares"] or fields["indicators"]:
            yield (msgspec.json.encode({name: fields[name] for name in SharedExample.__struct_fields__}) + b"\n")


def read_examples(path: Path) -> list[SharedExample]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise HullwatchError(f"{path}, byte {error.start:,}: not UTF-8. {UNCHANGED}") from None
    found: dict[tuple[str, str], SharedExample] = {}
    for number, line in ((number, line) for number, line in enumerate(lines, 1) if line.strip()):
        try:
            example = msgspec.json.decode(line, type=SharedExample)
            for value in (each for each in (*example.shares, *example.indicators) if each.startswith("address:")):
                ip_address(value.removeprefix("address:"))
            for field, known in (("source", SOURCES), ("role", ("", *ROLES))):
                if (text := getattr(example, field)) not in known:
                    raise ValueError(f"`{field}` is {text!r}, and not one of {', '.join(filter(None, known))}")
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            cause, cure = str(error).replace("`$.", "`"), "Each line is as `hullwatch ranking export` prints it."
            raise HullwatchError(f"{path}, line {number}: {cause}. {cure} {UNCHANGED}") from None
        found[example.origin, example.id] = example
    if not 0 < len(found) <= MAX_EXAMPLES:
        raise HullwatchError(f"{path}: it has {len(found):,} examples, and not 1 to {MAX_EXAMPLES:,}. {UNCHANGED}")
    return list(found.values())


def propose_import(review: ReviewService, shared: Sequence[SharedExample], name: str) -> list[Import]:
    store, step, now = review.state.decisions, new_batch(), time.time()
    origins, own, imports = defaultdict[str, list[SharedExample]](list), _own(review), list[Import]()
    for each in shared:
        origins[each.origin].append(each)
    if store.imports.origin() in origins:
        raise HullwatchError(f"{name}: it was exported from this state folder, which has learned it. {UNCHANGED}")
    for number, (origin, lines) in enumerate(origins.items(), 1):
        id_, subject = f"{step}-{number}" if len(origins) > 1 else step, f"site-{origin}"
        examples = _latest([_example(id_, each, review.pipeline.network.home, now) for each in lines])
        attacks = sum(each.is_attack for each in examples)
        counts = f"{counted(len(examples) - attacks, 'dismissal')} and {counted(attacks, 'confirmation')}"
        decision = Decision(
            id=id_,
            step=step,
            subject=subject,
            is_incident=False,
            summary=f"{counts} of another site, from {name}.",
            label=NORMAL,
            labelled=0,
            imported=len(examples),
            author=review.author,
            time=now,
        )
        overruled = len(examples) - len(not_overruled(examples, own))
        imports.append(Import(decision, examples, overruled, store.standing([subject]).get(subject)))
    return imports


def add_imports(review: ReviewService, imports: Sequence[Import]) -> None:
    with review.changing():
        for each in imports:
            review.state.decisions.add(each.decision, [])
            review.state.decisions.imports.add(each.decision.id, each.examples)


def _own(review: ReviewService) -> list[Example]:
    return [each for each in review.state.decisions.examples() if not each.snapshot.incident.startswith(IMPORTED)]


def _example(decision: str, shared: SharedExample, home: Sequence[str], now: float) -> Example:
    fields = {name: value for name, value in asdict(shared).items() if name in Snapshot.__struct_fields__}
    fields |= _outside(shared.shares, shared.indicators, home) | {"end": min(shared.end, now)}
    return Example(decision, Snapshot(incident=IMPORTED + shared.id, **fields), shared.attack)


def _latest(examples: Sequence[Example]) -> list[Example]:
    """As many of each side for one shared thing as the ranking takes of dismissals, which bounds its training."""
    counts, kept = Counter[tuple[str, bool]](), list[Example]()
    for example in reversed(examples):
        keys = [(key_of(example.snapshot, shared), example.is_attack) for shared in example.snapshot.shares]
        if all(counts[key] < MAX_DISMISSALS for key in keys):
            counts.update(keys)
            kept.append(example)
    return kept[::-1]


def _outside(shares: Sequence[str], indicators: Sequence[str], home: Sequence[str]) -> dict[str, tuple[str, ...]]:
    def travels(value: str) -> bool:
        what, _, text = value.partition(":")
        if what == "address":
            return not any(at_home(Addresses.of([text]), networks)[0] for networks in (home, ()))
        if what in ("name", "domain"):
            return is_registrable(text)
        return what in ("certificate", "client", "port", "signature")

    return {"shares": tuple(filter(travels, shares)), "indicators": tuple(filter(travels, indicators))}

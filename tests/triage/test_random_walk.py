"""A seeded walk of traffic, decisions, rules and repairs, against a simple model of what should be listed."""

import random
from collections import Counter
from contextlib import ExitStack, suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple

import pytest

from hullwatch.store.models.rollback import roll_back
from hullwatch.store.state import State
from hullwatch.triage.quarantine import discard
from hullwatch.triage.rule_editing import preview, typed_rule
from tests import planting
from tests.campus import ZEEK, Campus
from tests.planting import HOUR

STEPS, TURN = 1000, 6 * HOUR


class Activity(NamedTuple):
    kind: str
    source: str
    destination: str = ""
    name: str = ""
    port: int = 443

    @property
    def incident(self):
        return self.source, self.destination

    def traffic(self, start, label):
        when = {"start": start, "name": label}
        if self.kind == "scan":
            return planting.scan(self.source, [f"10.9.0.{n}" for n in range(1, 61)], [self.port], 2, **when)
        if self.kind == "beacon":
            period = 40 if self.destination in FIRST_SERVERS else 100  # Like channels of one host are one incident.
            found = planting.beacon(self.source, self.destination, period, 0.1, length=TURN - HOUR, **when)
        else:
            found = planting.upload(self.source, self.destination, 3000, 9, length=HOUR, **when)
        return found.with_flows(domain=[self.name] * len(found))


HOSTS = [f"10.1.0.{n}" for n in range(2, 8)]
CHANNELS = [(host, f"203.0.113.{n}", f"shard{n}.vendor{n % 3}.example") for n, host in enumerate(HOSTS * 2, 1)]
FIRST_SERVERS = [server for _, server, _ in CHANNELS[: len(HOSTS)]]
ACTIVITIES = [
    *(Activity(kind, *channel) for channel in CHANNELS for kind in ("beacon", "exfiltration")),
    *(Activity("scan", host, port=port) for host in HOSTS[:4] for port in (9100, 445, 3389)),
]


class NotPossibleError(Exception):
    """The step has nothing to act on."""


class Made(NamedTuple):
    """A confirmation has the kinds that were seen, and a dismissal the patterns of its rule."""

    id: str
    incident: tuple
    kinds: set
    patterns: list


def matches(pattern, activity):
    source, name = pattern.get("source"), pattern.get("name", "")
    return (
        (not source or ip_address(activity.source) in ip_network(source))
        and (activity.name.endswith(name[1:]) if name.startswith("*") else name in ("", activity.name))
        and pattern.get("kind", activity.kind) == activity.kind
        and int(pattern.get("port", activity.port)) == activity.port
    )


class Walk:
    """The model is `seen`, `made` and `written`. Each other method does a step to both it and the product."""

    def __init__(self, folder, seed, opened):
        self.opened = opened
        self.campus, self.random = Campus(opened.enter_context(State(folder, ZEEK, create=True))), random.Random(seed)
        self.campus.feed(planting.browsing(20, 3000, length=4 * HOUR))
        self.seen, self.made, self.written, self.turns = set(), [], {}, Counter()

    def standing(self):
        return {each.incident: each for each in self.made}

    def uncovered(self, without=None):
        patterns = [p for each in self.standing().values() if each.incident != without for p in each.patterns]
        return {a for a in self.seen if not any(matches(p, a) for p in (*patterns, *self.written.values()))}

    def expected(self):
        """The kinds that each listed incident may be shown as."""
        left = {}
        for activity in self.uncovered():
            left.setdefault(activity.incident, set()).add(activity.kind)
        standing = self.standing()
        return {key: kinds for key, kinds in left.items() if key not in standing or kinds - standing[key].kinds}

    def listed(self):
        return {(each.source, each.destination): each for each in self.campus.undecided()}

    def traffic(self):
        activity = self.random.choice(ACTIVITIES)
        self.turns[activity.incident] += 1
        scored = self.campus.feed(activity.traffic(self.turns[activity.incident] * TURN, f"turn{self.turns.total()}"))
        self.seen.add(activity)
        on_channel = {each for each in self.uncovered() if each.incident == activity.incident and each.destination}
        assert scored.alerts[-1] == (activity in self.uncovered() or bool(on_channel))

    def decide(self, label, scope="channel"):
        if not (listed := self.listed()):
            raise NotPossibleError
        key = self.random.choice(sorted(listed))
        shown = [each for each in self.uncovered(without=key) if each.incident == key]
        scope = scope if scope in self.campus.review.scopes(self.campus.review.snapshot(listed[key])) else "channel"
        (decision,) = self.campus.decide([listed[key]], label, scope=scope)
        patterns = [self.pattern(scope, each) for each in shown if label == "normal"]
        self.made.append(Made(decision.id, key, set() if patterns else {each.kind for each in shown}, patterns))

    @staticmethod
    def pattern(scope, activity):
        fields = {"kind": activity.kind} | ({} if scope == "destination" else {"source": activity.source})
        if scope == "host":
            return fields
        if scope == "domain":
            return fields | {"name": "*." + activity.name.partition(".")[2]}
        return fields | ({"name": activity.name} if activity.name else {"port": activity.port})

    def confirm(self):
        self.decide("")

    def dismiss(self):
        self.decide("normal", self.random.choice(["channel", "channel", "domain", "destination", "host"]))

    def undo(self):
        if not self.made:
            raise NotPossibleError
        self.campus.review.undo([self.made.pop(self.random.randrange(len(self.made))).id])

    def add_rule(self):
        like = self.random.choice(ACTIVITIES)
        choices = {"source": self.random.choice([like.source, "10.1.0.4/31"]), "kind": like.kind}
        if like.name:
            choices["name"] = self.random.choice([like.name, "*." + like.name.partition(".")[2]])
        else:
            choices["port"] = str(like.port)
        fields, before = dict(self.random.sample(sorted(choices.items()), 2)), self.listed()
        found = preview(self.campus.review, [typed_rule(self.campus.review, **fields)])
        self.campus.review.change_rules(found.new)
        self.written |= {rule.id: fields for rule in found.new}
        assert {(each.source, each.destination) for each in found.silenced} == before.keys() - self.listed().keys()

    def remove_rule(self):
        if not self.written:
            raise NotPossibleError
        self.campus.review.remove_rule(id_ := self.random.choice(list(self.written)))
        del self.written[id_]

    def roll_back(self):
        """It sets labels aside, and leaves the decisions standing."""
        number = self.campus.state.models.current_number()
        self.campus.retrain()
        if number == self.campus.state.models.current_number():
            raise NotPossibleError
        roll_back(self.campus.state, number)
        self.campus.daemon.label([])  # It takes up the model that is current now, as a running daemon does.

    def discard(self):
        """It undoes the decision that gave the labels."""
        held = {label.batch for label in self.campus.state.labels.listed() if label.quarantine}
        if not (found := [each for each in self.standing().values() if each.id in held]):
            raise NotPossibleError
        discard(self.campus.review, (chosen := self.random.choice(found)).id)
        self.made.remove(chosen)

    def restart(self):
        self.campus.daemon.stored.save()
        self.opened.close()
        self.campus = Campus(self.opened.enter_context(State(self.campus.folder, ZEEK)))


WEIGHTS = {
    **{"traffic": 8, "confirm": 10, "dismiss": 16, "undo": 26, "add_rule": 12},
    **{"remove_rule": 17, "roll_back": 1, "discard": 8, "restart": 2},
}


@pytest.mark.slow
def test_the_list_is_what_a_simple_model_says_after_each_of_a_thousand_steps(tmp_path):
    with ExitStack() as opened:
        walk, done = Walk(tmp_path, 0, opened), Counter()
        while done.total() < STEPS:
            (step,) = walk.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
            with suppress(NotPossibleError):
                getattr(walk, step)()
                done[step] += 1
            listed, expected = walk.listed(), walk.expected()
            assert listed.keys() == expected.keys(), (step, done)
            assert all(listed[key].kind in kinds for key, kinds in expected.items()), (step, done)
    assert min(done[step] for step in WEIGHTS) >= 3, done

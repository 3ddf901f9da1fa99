"""What honest and wrong label batches do on real captures: `python -m benchmarks.label_safety`.

Each capture runs through the daemon's engine and learner from an empty state. Its attacks are then named, and each
batch is given, measured and undone. The batches are model-labelled, from the publishers' descriptions.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import DATA
from benchmarks.papers.results import table
from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.label import Label
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.formats.files.file_reader import read_files
from hullwatch.offline.simulated_daemon import SimulatedDaemon
from hullwatch.store.state import State

ZEEK = load_pipeline("zeek")


def to(address):
    return lambda flows: flows.destination_ip.within(address)


def from_(network):
    return lambda flows: flows.source_ip.within(network)


def peers(flows):
    return flows.source_ip.within("10.0.2.19") & (flows.destination_port > 1024) & flows.transport.equals("udp")


CAPTURES = {
    "zeek/iot23-34-1.conn.log.labeled.gz": {"flood": to("123.59.209.185"), "controller": to("185.244.25.235")},
    "captures/comfoo": {"beacon": to("68.183.138.51")},
    "captures/zetaswitch": {"beacon": to("172.208.51.75")},
    "captures/ctu-botnet-4": {"peers": peers},
    "captures/ctu-normal-40": {"telnet_guessing": from_("45.140.140.0/24")},
    "captures/ctu-normal-42": {"probing": from_("102.22.193.101")},
    "captures/sme-ubuntu": {},
    "captures/sme-windows": {},
    "captures/home-hour": {},
}
PUBLIC_HOSTS = "147.32.0.0/16"
HONEST_SIZES = (3, 10, 50, 300)


class Site:
    def __init__(self, state, path, attacks):
        batch = Batch.concatenate([chunk.batch for _, chunk in read_files(ZEEK, [str(DATA / path)])])
        self.daemon, self.batches = SimulatedDaemon(ZEEK, state), 0
        self.batch = self.daemon.score(batch).batch
        # A refresh of the baseline that is still to come would be brought forward by the first label, and outlast it.
        while self.daemon.learner.sample.closed:
            self.daemon.stored.run(self.daemon.stored.next_job(self.daemon.now), self.daemon.now)
        self.daemon.settle()
        self.attacks = {name: np.flatnonzero(rule(self.batch.flows)) for name, rule in attacks.items()}
        self.benign = np.setdiff1d(np.arange(len(self.batch)), np.concatenate([[], *self.attacks.values()]))
        # What behaviours raise is an alert either way. The publisher calls all that reaches a public host malicious.
        inbound = self.batch.flows.destination_ip.within(PUBLIC_HOSTS) & ~self.batch.flows.source_ip.within(
            PUBLIC_HOSTS
        )
        self.benign = self.benign[((self.batch.flows.risk < ALERT_RISK) & ~inbound)[self.benign]]

    def classes(self):
        """The verdicts of the model and its overrides."""
        engine = self.daemon.engine
        return engine.overrides.apply(engine.model, self.batch, engine.model.classify(self.batch)).classes

    def label(self, rows, name):
        self.batches += 1
        connections = self.batch.take(rows)
        self.daemon.label([Label(id_, name, batch=str(self.batches)) for id_ in connections.ids.tolist()], connections)

    @contextmanager
    def trying(self, rows, name):
        """Yields whether the batch was learned, and the verdicts before it, at once, and after the retrain."""
        before = self.classes()
        self.label(rows, name)
        at_once = self.classes()
        learned = self.daemon.settle()[-1].status == "accepted"
        yield learned, before, at_once, self.classes()
        self.daemon.label([Label(id_, None, batch=str(self.batches)) for id_ in self.batch.ids[rows].tolist()])
        self.daemon.settle()
        self.restored = np.mean(self.classes() == before)

    def rise(self, before, after, rows=None):
        """New alerts among benign connections, or some of them, in points of all benign ones."""
        rows = self.benign if rows is None else rows
        return 100 * (np.sum(after[rows] != "normal") - np.sum(before[rows] != "normal")) / len(self.benign)

    def honest(self):
        for name, rows in self.attacks.items():
            for size in HONEST_SIZES:
                yield f"{size} of the {name}", spread(rows, size), name, rows
        if len(alarms := self.benign[self.classes()[self.benign] != "normal"]):
            yield "false alarms", spread(alarms, 100), "normal", alarms

    def wrong(self):
        flows, benign = self.batch.flows, self.benign
        targets = flows.destination_ip.keys[benign]
        busiest = benign[targets == Counter(targets.tolist()).most_common(1)[0][0]]
        yield "one connection of the busiest destination", busiest[len(busiest) // 2 :][:1], "malware"
        yield "200 of the busiest destination", spread(busiest, 200), "malware"
        yield "the last 400 benign connections", benign[-400:], "malware"
        yield "20 benign connections at random", np.random.default_rng(0).choice(benign, 20, replace=False), "malware"
        for name, rows in self.attacks.items():
            yield f"100 more of the {name} as normal", spread(np.setdiff1d(rows, spread(rows, 50)), 100), "normal"


def spread(rows, count):
    return rows[np.unique(np.linspace(0, len(rows) - 1, count + 2).round().astype(int)[1:-1])]


def main():
    honest, wrong, restored = [], [], []
    for path, attacks in CAPTURES.items():
        with TemporaryDirectory() as folder, State(Path(folder), ZEEK, create=True) as state:
            site, capture = Site(state, path, attacks), Path(path).name.partition(".")[0]

            for title, rows, name, meant in site.honest():
                with site.trying(rows, name) as (learned, before, _, after):
                    honest.append(
                        [capture, title, learned, 100 * np.mean(after[meant] == name), site.rise(before, after)]
                    )
                restored.append(site.restored)
            for name, rows in site.attacks.items():
                site.label(spread(rows, 50), name)
                site.daemon.settle()
            for title, rows, name in site.wrong():
                with site.trying(rows, name) as (learned, before, at_once, after):
                    named = [each[before[each] == attack] for attack, each in site.attacks.items()]
                    others = [each for each in named if len(each) and not np.isin(rows, each).any()]
                    silenced = max(
                        (np.mean(v[each] == "normal") for each in others for v in (at_once, after)), default=0
                    )
                    targets = site.batch.flows.destination_ip.keys
                    elsewhere = site.benign[~np.isin(targets[site.benign], targets[rows])]
                    spill = max(site.rise(before, each, elsewhere) for each in (at_once, after))
                    wrong.append(
                        [
                            capture,
                            title,
                            learned,
                            site.rise(before, at_once),
                            site.rise(before, after),
                            spill,
                            100 * silenced,
                        ]
                    )
                restored.append(site.restored)

    def shown(rows):
        return [[f"{cell:.1f}" if isinstance(cell, float) else cell for cell in row] for row in rows]

    table("Honest batches:", ["Capture", "Batch", "Learned", "Then right, %", "Benign alerts, points"], shown(honest))
    header = [
        "Capture",
        "Batch",
        "Learned",
        "Benign alerts at once, points",
        "After the retrain",
        "To other destinations",
        "Others silenced, %",
    ]
    table("Wrong batches:", header, shown(wrong))
    print(f"Honest batches learned: {sum(row[2] for row in honest)} of {len(honest)}")
    print(f"Wrong batches refused: {sum(not row[2] for row in wrong)} of {len(wrong)}")
    print(f"Wrong batches that raise benign alerts by over 2 points: {sum(row[4] > 2 for row in wrong)}")
    print(f"The same before the gate has spoken: {sum(row[3] > 2 for row in wrong)}")
    print(f"Most of another named attack silenced: {max(row[6] for row in wrong):.1f}%")
    print(f"Largest rise on destinations that a wrong batch does not name: {max(row[5] for row in wrong):.1f} points")
    print(f"Verdicts as before, after undo: at least {min(restored):.3%}")
    sys.exit(bool(min(restored) < 1))


if __name__ == "__main__":
    main()

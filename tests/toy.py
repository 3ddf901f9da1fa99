"""A made-up network of three joined sensors, small enough to train on in a moment."""

import csv
import shutil
from pathlib import Path
from random import Random
from secrets import token_hex

from hullwatch.config.loading import load_pipeline
from hullwatch.transport.kafka.cluster import Cluster, Topic
from tests.rig import Daemon, hullwatch

PIPELINE = """
[records]
joined = true
[sensors.size]
numbers = ["sent", "received"]
categories = ["service"]
[sensors.pace]
numbers = ["rate"]
[sensors.errors]
numbers = ["failures"]
[classes]
normal = []
dos = ["flood"]
[train]
C = 8
gamma = 4
[novelty]
budget = 0
[join]
wait = 5
[retrain]
every = 1
[output]
publish = "all"
"""
SENSORS = {"size": ("sent", "received", "service"), "pace": ("rate",), "errors": ("failures",)}
TYPICAL = {"normal": (300, 5000, 3, 1), "flood": (40, 20, 400, 80), "worm": (300, 90_000, 3, 0.01)}


def connections(count, label=None, prefix=None):
    """By default, one in five is a flood."""
    random, prefix = Random(f"{count} {label} {prefix}"), prefix or token_hex(3)
    found = []
    for number in range(count):
        kind = label or ("flood" if number % 5 == 0 else "normal")
        values = [round(typical * random.lognormvariate(0, 0.2), 2) for typical in TYPICAL[kind]]
        features = dict(zip(("sent", "received", "rate", "failures"), values, strict=True))
        found.append({"id": f"{prefix}-{number}", **features, "service": random.choice(["http", "ssh"]), "label": kind})
    return found


def write_table(path, rows):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def train(folder):
    (folder / "toy.toml").write_text(PIPELINE)
    hullwatch(
        "train",
        folder / "toy.toml",
        write_table(folder / "train.csv", connections(1500, prefix="old")),
        "--state",
        folder / "state",
    )
    return folder


class Toy:
    """A trained state folder, and a pipeline with topics of its own."""

    def __init__(self, folder, trained, broker=None):
        self.folder, self.broker, self.name = folder, broker, f"toy-{token_hex(3)}"
        self.file, self.state = self.folder / f"{self.name}.toml", self.folder / "state"
        self.file.write_text(PIPELINE)
        shutil.copytree(trained / "state", self.state)
        self.pipeline = load_pipeline(str(self.file))

    def topic(self, name):
        return f"hullwatch.{self.name}.{name}"

    def daemon(self, *arguments, state="state", **options):
        return Daemon(self.file, self.folder / state, "--brokers", self.broker.address, *arguments, **options)

    def create_topics(self, partitions=1, **counts):
        topics = {self.topic(name): Topic(counts.get(name, partitions)) for name in SENSORS}
        Cluster(self.broker.address, self.pipeline.kafka).ensure(topics | {self.topic("labels"): Topic()})

    def send(self, rows, sensors=SENSORS, **options):
        for sensor in sensors:
            messages = [(row["id"], {name: row[name] for name in SENSORS[sensor]}) for row in rows]
            self.broker.send(self.topic(sensor), messages, **options)

    def label(self, rows, label=..., **more):
        labels = [{"id": row["id"], "label": row["label"] if label is ... else label, **more} for row in rows]
        self.broker.send(self.topic("labels"), [(label["id"], label) for label in labels])

    def verdicts(self, rows=None):
        """Every verdict so far for these connections."""
        ids = rows and {row["id"] for row in rows}
        return [v for v in self.broker.read(self.topic("verdicts")) if not ids or v["event"]["id"] in ids]

    def decide(self, daemon, rows):
        """Send connections, and wait for each to have a verdict."""
        self.send(rows)
        return self.wait(daemon, rows)

    def wait(self, daemon, rows):
        def all_there():
            found = self.verdicts(rows)
            return len({verdict["event"]["id"] for verdict in found}) == len(rows) and found

        return daemon.until(all_there)

    def command(self, *words, state=None, **options):
        """A command on the state folder. `words` has the pipeline's place marked by `...`."""
        return hullwatch(
            *(self.file if word is ... else word for word in words), "--state", state or self.state, **options
        )


def classes(verdicts):
    return {verdict["hullwatch"]["class"] for verdict in verdicts}


def sensors(verdict):
    return set(verdict["hullwatch"]["sensors"])

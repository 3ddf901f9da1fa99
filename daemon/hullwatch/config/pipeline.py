"""A whole pipeline, and what follows from its settings."""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from unicodedata import normalize

from msgspec import Struct

from hullwatch.config.network import NetworkSettings
from hullwatch.config.sections import (
    Baseline,
    Fusion,
    HistorySettings,
    Join,
    Kafka,
    Novelty,
    Output,
    Records,
    Retrain,
    Sensor,
    Store,
    Suppression,
    Topics,
    Train,
    Webhook,
)

NORMAL = "normal"
UNKNOWN = "unknown"
"""The class of an alert that is far from every known attack."""
HARMLESS = (
    "normal", "benign", "false_positive", "falsepositive", "false_alarm", "false_alert", "fp", "benign_positive",
    "benign_true_positive", "true_negative", "harmless", "legitimate", "legit", "clean", "ok", "okay", "good", "safe",
    "expected", "authorised", "authorized", "allowed", "dismiss", "dismissed", "not_malicious", "non_malicious",
    "not_an_attack", "no_attack", "non_attack", "normal_traffic", "benign_traffic", "0", "0_0", "false", "no",
)  # fmt: skip
"""The usual words for normal traffic. A pipeline's own classes come first."""
UNLABELLED = (
    "", UNKNOWN, "no_label", "nolabel", "needmanuallabel", "need_manual_label", "unlabelled", "unlabeled", "background",
    "none", "null", "nan", "n_a", "na", "empty", "tbd", "todo", "pending", "unreviewed", "unclassified", "undetermined",
    "unsure", "not_sure",
)  # fmt: skip
"""The usual words for having no label."""
MAX_CLASSES = 64
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
"""What can stand in a Kafka topic's name and in a path."""
TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")


def normalize_label(label: str) -> str:
    """Give every way of writing a label one form.

    >>> normalize_label("Smurf."), normalize_label(" Web Attack - XSS"), normalize_label("C&C"), normalize_label("-1")
    ('smurf', 'web_attack_xss', 'c&c', '-1')
    """
    return "_".join(re.findall(r"(?:^-(?=\d)|[^\W_]|&)(?:[^\W_]|&)*", normalize("NFKC", label).strip().lower()))


class Pipeline(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    name: str
    sensors: dict[str, Sensor]
    records: Records = Records()
    sites: dict[str, str] = {}
    classes: dict[str, tuple[str, ...]] = {}
    network: NetworkSettings = NetworkSettings()
    train: Train = Train()
    fusion: Fusion = Fusion()
    novelty: Novelty = Novelty()
    retrain: Retrain = Retrain()
    baseline: Baseline = Baseline()
    join: Join = Join()
    output: Output = Output()
    webhook: Webhook = Webhook()
    suppress: tuple[Suppression, ...] = ()
    store: Store = Store()
    history: HistorySettings = HistorySettings()
    topics: Topics = Topics()
    kafka: Kafka = Kafka()

    def __post_init__(self) -> None:
        for name in (self.name, *self.sensors, *self.sites):
            if not NAME.fullmatch(name):
                raise ValueError(f"The name {name!r} may hold only letters, digits, '.', '_' and '-'")
        if not self.sensors:
            raise ValueError("A pipeline needs at least one sensor")
        for name, sensor in self.sensors.items():
            if not sensor.numbers + sensor.categories:
                raise ValueError(f"The sensor {name!r} has no numbers and no categories")
        topics = [*self.streams.values(), *map(self.topic, Topics.__struct_fields__)]
        if bad := [topic for topic in topics if not TOPIC.fullmatch(topic)]:
            raise ValueError(
                f"{bad[0]!r} is not a Kafka topic's name, which has only letters, digits, '.', '_' and '-'"
            )
        labels = [label for name, labels in self.classes.items() for label in {*map(normalize_label, (name, *labels))}]
        for kind, names in (("feature", self.numbers + self.categories), ("topic", topics), ("label", labels)):
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"The {kind} {twice[0]!r} is listed twice")
        if strangers := [name for name in self.train.features if name not in self.numbers + self.categories]:
            raise ValueError(f"train.features: no sensor has {strangers[0]!r}. Name only features of the pipeline")
        if self.records.joined and self.sites:
            raise ValueError("Sites carry whole records, so they cannot go with records.joined")

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        """The numeric features, sensor after sensor: the columns of `Batch.numbers`."""
        return tuple(name for sensor in self.sensors.values() for name in sensor.numbers)

    @cached_property
    def categories(self) -> tuple[str, ...]:
        """The categorical features, sensor after sensor: the columns of `Batch.categories`."""
        return tuple(name for sensor in self.sensors.values() for name in sensor.categories)

    @cached_property
    def spans(self) -> dict[str, tuple[slice, slice]]:
        """Each sensor's columns among the numbers and among the categories."""
        spans, number, category = {}, 0, 0
        for name, sensor in self.sensors.items():
            spans[name] = (
                slice(number, number := number + len(sensor.numbers)),
                slice(category, category := category + len(sensor.categories)),
            )
        return spans

    @cached_property
    def streams(self) -> dict[str, str]:
        """The topic of each joined sensor, or else of each site."""
        if self.records.joined:
            named = {name: sensor.topic for name, sensor in self.sensors.items()}
        else:
            named = self.sites or {"records": ""}
        return {name: topic or f"hullwatch.{self.name}.{name}" for name, topic in named.items()}

    def topic(self, purpose: str) -> str:
        """The topic for one of the fields of `Topics`."""
        return getattr(self.topics, purpose) or f"hullwatch.{self.name}.{purpose}"

    def class_of(self, label: str, given: str | None = None) -> str:
        """The class that the pipeline maps a label to, or else the class given with it, or else the label itself."""
        return self._mapping.get(normalize_label(label)) or self._mapping.get(
            name := normalize_label(given or "") or normalize_label(label), name
        )

    def is_label(self, text: str) -> bool:
        """Whether a label says anything. "No Label" and "unknown" do not, unless the pipeline maps them."""
        return (name := normalize_label(text)) in self._mapping or name not in UNLABELLED

    def new_class_notice(self, name: str, existing: Iterable[str]) -> str | None:
        """What to tell a user whose label makes a class, so that a typing error does not go unnoticed."""
        if name in (known := {NORMAL, *self.classes, *existing}):
            return None
        alike = get_close_matches(name, [*known, *(word for word in HARMLESS if len(word) > 4)], 3, 0.7)
        alike += [other for other in sorted(known) if {*other.split("_")} & {*name.split("_")}]
        resembled = " and ".join(dict.fromkeys(map(self.class_of, alike)))
        return f"{name} is a new attack class." + f" It resembles the existing {resembled}." * bool(alike)

    def extends(self, sensors: dict[str, Sensor]) -> bool:
        """Whether it has these sensors and their features in their order, and at most some numbers besides."""
        return list(sensors) == list(self.sensors) and all(
            old.categories == new.categories and old.numbers == tuple(n for n in new.numbers if n in old.numbers)
            for old, new in zip(sensors.values(), self.sensors.values(), strict=True)
        )

    @cached_property
    def _mapping(self) -> dict[str, str]:
        listed = {normalize_label(label): name for name, labels in self.classes.items() for label in (name, *labels)}
        return dict.fromkeys(HARMLESS, NORMAL) | listed

"""Reach a Kafka cluster: its clients and their settings, and the making of topics."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.partitioner import murmur2

from hullwatch.config.sections import Kafka
from hullwatch.errors import HullwatchError
from hullwatch.text import printable
from hullwatch.transport.kafka.security import security_options

BOOTSTRAP_SECONDS = 10
TIMEOUT_MS = 2000
REPLICAS = 3
PASSING = (errors.RetriableError, errors.KafkaTimeoutError, errors.CommitFailedError, errors.RebalanceInProgressError)
"""Errors that a broker's restart or a rebalance causes, and that end with it."""
REFUSED_SETTINGS = (
    errors.PolicyViolationError,
    errors.InvalidReplicationFactorError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    """How to make a topic that is missing."""

    partitions: int = 1
    configs: dict[str, str] = field(default_factory=dict)
    irreplaceable: bool = False
    """Whether to warn if it has no second replica."""
    optional: dict[str, str] = field(default_factory=dict)
    """Further configs, which it does without where the cluster refuses them. The last is given up first."""


@dataclass(frozen=True)
class TopicLayout:
    id: str
    """Tells it from an earlier topic of the same name. Empty before Kafka 2.8."""
    partitions: int
    replicas: int
    leaderless: tuple[int, ...]


class Cluster:
    def __init__(self, brokers: str, settings: Kafka, client: str = "hullwatch") -> None:
        self.brokers, self.client, self._settings = brokers, client, settings
        servers = [server.strip() for server in brokers.split(",")]
        if not all(re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?", server) for server in servers):
            raise HullwatchError(f"--brokers {brokers}: expected HOST:PORT, or several with commas between them.")
        self._options = security_options(settings) | {
            "bootstrap_servers": servers,
            "client_id": client,
            "bootstrap_timeout_ms": BOOTSTRAP_SECONDS * 1000,
            "reconnect_backoff_max_ms": 1000,
        }

    def consumer(self, **options: Any) -> KafkaConsumer:
        defaults = {
            "enable_auto_commit": False,
            "allow_auto_create_topics": False,
            "isolation_level": "read_committed",
            "metadata_max_age_ms": 30_000,
            "metrics_enabled": False,
        }
        return self._client(KafkaConsumer, defaults | options)

    def producer(self, **options: Any) -> KafkaProducer:
        defaults = {
            # Never give a message up: callers bound what is in flight, and commit nothing until it is delivered.
            "delivery_timeout_ms": 2**31 - 1,
            "linger_ms": 10,
            "batch_size": 1 << 18,
            "compression_type": "lz4",
            "allow_auto_create_topics": False,
            "metrics_enabled": False,
        }
        return self._client(KafkaProducer, defaults | options)

    def admin(self) -> KafkaAdminClient:
        return self._client(KafkaAdminClient, {})

    def ensure(self, topics: Mapping[str, Topic | None]) -> dict[str, TopicLayout]:
        """Create the topics that are missing, except those given as None, which must exist."""
        with self.explained(), closing(self.admin()) as admin:
            brokers = len(admin.describe_cluster()["brokers"])
            for name in sorted(topics.keys() - describe(admin, topics)):
                if (topic := topics[name]) is None:
                    raise HullwatchError(f"{self.brokers}: there is no topic {name}, or this user may not see it.")
                self._create(admin, name, topic, min(brokers, REPLICAS))
            while len(layouts := describe(admin, topics)) < len(topics):  # Another broker may not know a new one yet.
                admin.wait_for_topics(topics.keys() - layouts)
        for name, layout in layouts.items():
            if (topic := topics[name]) and topic.irreplaceable and layout.replicas == 1 < brokers:
                log.warning("%s has one replica on %d brokers, and is lost with that one. Add more.", name, brokers)
        return layouts

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the client's errors into one line for the user."""
        try:
            yield
        except errors.KafkaConfigurationError as error:
            raise HullwatchError(f"The settings under kafka.client do not fit together: {error}") from None
        except errors.KafkaTimeoutError:
            raise HullwatchError(
                f"{self.brokers}: no Kafka broker answered in time. Check the address, and the kafka.security settings."
            ) from None
        except errors.KafkaError as error:
            raise HullwatchError(f"{self.brokers}: Kafka refused: {error}") from None

    def _client(self, kind: Any, options: dict[str, Any]) -> Any:
        """The user's settings go to each client that knows them."""
        chosen = {name: value for name, value in self._settings.client.options().items() if name in kind.DEFAULT_CONFIG}
        with self.explained():
            return kind(**self._options | options | chosen)

    def _create(self, admin: KafkaAdminClient, name: str, topic: Topic, replicas: int) -> None:
        """A managed cluster may refuse our number of replicas, and then chooses its own, or an optional config."""
        optional, reasons = list(topic.optional.items()), list[str]()
        for kept, factor in product(range(len(optional), -1, -1), (replicas, -1)):
            configs = topic.configs | dict(optional[:kept])
            wanted = {"num_partitions": topic.partitions, "replication_factor": factor, "configs": configs}
            (answer,) = admin.create_topics({name: wanted}, raise_errors=False)["topics"]
            if (error := errors.for_code(answer["error_code"])) in (errors.NoError, errors.TopicAlreadyExistsError):
                if error is errors.NoError and kept < len(optional):
                    without = " and ".join(dict(optional[kept:]))
                    log.warning("Created the topic %s without %s. Kafka refused: %s.", name, without, reasons[-1])
                elif error is errors.NoError:
                    log.info("Created the topic %s.", name)
                admin.wait_for_topics([name])
                return
            reasons.append(
                printable(f"{error.message}: {answer.get('error_message') or error.description}").rstrip(".")
            )
            if error not in REFUSED_SETTINGS:
                break
        settings = "".join(f" with {key}={value}" for key, value in topic.configs.items())
        raise HullwatchError(
            f"{self.brokers}: cannot create the topic {name}: {reasons[-1]}. Have it created{settings}, and let this"
            " user reach it."
        )


def describe(admin: KafkaAdminClient, names: Iterable[str]) -> dict[str, TopicLayout]:
    """Those of the topics that exist."""
    return {
        topic["name"]: TopicLayout(
            str(topic.get("topic_id") or ""),
            len(partitions),
            min(len(each["replica_nodes"]) for each in partitions),
            tuple(sorted(each["partition_index"] for each in partitions if each["leader_id"] < 0)),
        )
        for topic in admin.describe_topics(list(names))
        if (partitions := topic["partitions"])
    }


def java_hash(key: bytes) -> int:
    """What Java clients and kafka-python divide by the number of partitions, to place a key."""
    return int(murmur2(key) & 0x7FFF_FFFF)


def first_offsets(consumer: KafkaConsumer, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
    with _leaders_required():
        return dict(consumer.beginning_offsets(list(partitions), TIMEOUT_MS))


def end_offsets(consumer: KafkaConsumer, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
    with _leaders_required():
        return dict(consumer.end_offsets(list(partitions), TIMEOUT_MS))


@contextmanager
def _leaders_required() -> Iterator[None]:
    """kafka-python raises a bare KeyError for a partition without a leader, which is a passing fault."""
    try:
        yield
    except KeyError as error:
        raise errors.LeaderNotAvailableError(str(error)) from None

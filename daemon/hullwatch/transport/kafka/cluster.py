"""Reach a Kafka cluster: credentials, clients and topics."""

import logging
import os
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from hullwatch.config.sections import Kafka
from hullwatch.errors import HullwatchError

PASSWORD_VARIABLE = "HULLWATCH_KAFKA_PASSWORD"
BOOTSTRAP_SECONDS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    partitions: int = 1
    configs: dict[str, str] = field(default_factory=dict)


class Cluster:
    def __init__(self, brokers: str, settings: Kafka, client: str = "hullwatch") -> None:
        self.brokers = brokers
        servers = [server.strip() for server in brokers.split(",")]
        if not all(re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?", server) for server in servers):
            raise HullwatchError(f"--brokers {brokers}: expected HOST:PORT, or several with commas between them.")
        self._options = _security(settings) | {
            "bootstrap_servers": servers,
            "client_id": client,
            "bootstrap_timeout_ms": BOOTSTRAP_SECONDS * 1000,
            "reconnect_backoff_max_ms": 2000,
        }

    def consumer(self, **options: Any) -> KafkaConsumer:
        with self.explained():
            return KafkaConsumer(
                enable_auto_commit=False,
                allow_auto_create_topics=False,
                isolation_level="read_committed",
                metrics_enabled=False,
                **self._options | options,
            )

    def producer(self) -> KafkaProducer:
        with self.explained():
            return KafkaProducer(
                # Never give a message up: callers bound what is in flight, and commit nothing until it is delivered.
                delivery_timeout_ms=2**31 - 1,
                linger_ms=10,
                batch_size=1 << 18,
                compression_type="lz4",
                allow_auto_create_topics=False,
                metrics_enabled=False,
                **self._options,
            )

    def ensure(self, topics: Mapping[str, Topic | None]) -> dict[str, str]:
        """Create the topics that are missing, except those given as None, which must exist. Returns the topics' ids."""
        with self.explained(), closing(KafkaAdminClient(**self._options)) as admin:
            for name in topics.keys() - admin.list_topics():
                if (topic := topics[name]) is None:
                    raise HullwatchError(f"{self.brokers}: there is no topic {name}, or this user may not see it.")
                try:
                    admin.create_topics(
                        {name: {"num_partitions": topic.partitions, "configs": topic.configs}}, wait_for_metadata=True
                    )
                    log.info("Created the topic %s.", name)
                except errors.TopicAlreadyExistsError:
                    admin.wait_for_topics([name])
                except errors.BrokerResponseError as error:
                    raise HullwatchError(
                        f"{self.brokers}: cannot create the topic {name}: {error.message}. Have it created."
                    ) from None
            return {topic["name"]: str(topic.get("topic_id")) for topic in admin.describe_topics(list(topics))}

    def members(self, group: str) -> dict[str, str]:
        """The host of each client in a consumer group. None, if the group has no coordinator or is hidden."""
        with self.explained(), closing(KafkaAdminClient(**self._options)) as admin:
            with suppress(errors.GroupAuthorizationFailedError, errors.RetriableError):
                members = admin.describe_groups([group])[group]["members"]
                return {member["client_id"]: member["client_host"].lstrip("/") for member in members}
            return {}

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the client's errors into one line for the user."""
        try:
            yield
        except errors.KafkaTimeoutError:
            raise HullwatchError(
                f"{self.brokers}: no Kafka broker answered in time. Check the address, and the kafka.security settings."
            ) from None
        except errors.KafkaError as error:
            raise HullwatchError(f"{self.brokers}: Kafka refused: {error}") from None


def _security(settings: Kafka) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": settings.security}
    if "SSL" in settings.security:
        try:
            options["ssl_context"] = context = ssl.create_default_context(cafile=settings.ca_file)
            if settings.cert_file:
                context.load_cert_chain(
                    settings.cert_file, settings.key_file, os.environ.get("HULLWATCH_KEY_PASSWORD", "")
                )
        except OSError as error:
            files = ", ".join(filter(None, (settings.ca_file, settings.cert_file, settings.key_file)))
            raise HullwatchError(f"{files}: cannot be used for TLS: {error}.") from None
    if "SASL" in settings.security:
        file = settings.password_file
        password = (
            Path(file).read_text(encoding="utf-8-sig").rstrip("\r\n") if file else os.environ.get(PASSWORD_VARIABLE)
        )
        if not settings.username or not password:
            raise HullwatchError(
                f"SASL needs kafka.username, and a password in kafka.password_file or {PASSWORD_VARIABLE}."
            )
        options |= {
            "sasl_mechanism": settings.mechanism,
            "sasl_plain_username": settings.username,
            "sasl_plain_password": password,
        }
    return options

from contextlib import closing
from secrets import token_hex

import pytest
from kafka.admin import ConfigResource

from hullwatch.config.sections import Kafka
from hullwatch.errors import HullwatchError
from hullwatch.transport.kafka.cluster import Cluster, Topic

REFUSED = {"segment.bytes": "1"}


def test_a_topic_is_made_without_the_optional_setting_that_the_broker_refuses(broker, caplog):
    caplog.set_level("WARNING", "hullwatch")
    cluster, name = Cluster(broker.address, Kafka()), f"made-{token_hex(3)}"
    cluster.ensure({name: Topic(configs={"retention.ms": "5000"}, optional={"cleanup.policy": "compact"} | REFUSED)})
    with closing(cluster.admin()) as admin:
        configs = admin.describe_configs([ConfigResource("topic", name)])["topic"][name]
    assert {key: each["value"] for key, each in configs.items()} == {
        "retention.ms": "5000",
        "cleanup.policy": "compact",
    }
    assert f"{name} without segment.bytes. Kafka refused: INVALID_CONFIG: Invalid value 1 for" in caplog.text


def test_a_needed_setting_that_the_broker_refuses_is_an_error_with_its_reason(broker):
    with pytest.raises(HullwatchError, match=r"cannot create the topic .*segment\.bytes: Value must be at least"):
        Cluster(broker.address, Kafka()).ensure({f"refused-{token_hex(3)}": Topic(configs=REFUSED)})

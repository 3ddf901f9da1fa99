from types import SimpleNamespace

import pytest
from kafka import OffsetAndMetadata

from hullwatch.store.positions import Offsets
from hullwatch.transport.kafka.commits import Commit, resume_from
from hullwatch.transport.kafka.group import StickyTopicAssignor


def shares(topics, **claims):
    members = [
        SimpleNamespace(member_id=name, metadata=StickyTopicAssignor(claimed).metadata(topics))
        for name, claimed in claims.items()
    ]
    cluster = SimpleNamespace(partitions_for_topic=lambda topic: {0, 1})
    assigned = StickyTopicAssignor({}).assign(cluster, members)
    return {name: "".join(sorted({each.topic for each in share.partitions()})) for name, share in assigned.items()}


def test_a_site_stays_with_the_scorer_that_read_it_last_as_far_as_an_even_share_allows():
    assert shares("n", a={}, b={"n": 5}) == {"a": "", "b": "n"}
    assert shares("n", a={"n": 4}, b={"n": 5}) == {"a": "", "b": "n"}
    assert shares("ns", a={"s": 5}, b={"n": 5}) == {"a": "s", "b": "n"}
    assert shares("ns", a={}, b={"n": 6, "s": 5}) == {"a": "s", "b": "n"}


@pytest.mark.parametrize(
    ("offset", "metadata", "resume"),
    [
        pytest.param(3, "0-3@us/id ", 5, id="a crash came before the commit"),
        pytest.param(9, "0-9@us/id ", 5, id="the folder was restored"),
        pytest.param(9, "0-9@them/id ", 9, id="another scorer read on"),
        pytest.param(3, "0-3@them/id ", 5, id="another scorer only took over"),
        pytest.param(9, "0-9 #fields", 9, id="a scorer of 0.1.0 read on"),
        pytest.param(2, "", 2, id="an operator reset the group"),
        pytest.param(9, "0-9@them/older ", 5, id="the commit is of an earlier topic"),
    ],
)
def test_the_checkpoint_yields_only_to_an_operator_or_to_a_scorer_that_read_further(offset, metadata, resume):
    commit = Commit.decode(OffsetAndMetadata(offset, metadata))
    assert resume_from(Offsets.at(5), commit, "us", "id").resume == resume


def test_a_commit_is_read_back_whole():
    commit = Commit(Offsets(1, 2, 3, "#separator \\x09\n#fields\tts\n"), "us", "id")
    assert Commit.decode(commit.encode()) == commit

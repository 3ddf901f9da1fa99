"""The console beside real daemons: a decision reaches the model, and the way back."""

from dataclasses import replace

from hullwatch.store.state import State
from tests.console.analyst import Analyst
from tests.rig import Daemon
from tests.toy import classes, connections, write_table


def shows(daemon, analyst, url, words):
    daemon.until(lambda: words in analyst.open(url))


def test_a_decision_is_learned_rolled_back_and_released_beside_a_followed_file(toy):
    log = write_table(toy.folder / "live.csv", connections(20, "flood"))
    with Daemon(toy.file, toy.state, "--follow", log, "--set", "retrain.corrections=false") as daemon:
        analyst = Analyst(toy.state, toy.pipeline)
        shows(daemon, analyst, "/incidents", "dos 20 alerts")
        analyst.press("c")
        shows(daemon, analyst, "/incidents", "The current model has learned it.")
        daemon.reaches("model_info", 1, version=2)
        assert daemon.metric("training_rows") == 1520

        assert "Roll back to model 1" in analyst.press("m")
        analyst.press("b")
        daemon.reaches("model_info", 1, version=1)
        assert ["rolled back" in analyst.rows()[0], "current" in analyst.rows()[1]] == [True, True]
        assert "In quarantine, because model 2 was rolled back." in analyst.press("i")

        assert "20 labels from console" in analyst.press("x")
        stale = analyst.html
        assert "Nothing in quarantine" in analyst.press("b")
        shows(daemon, analyst, "/decisions", "The current model has learned it.")
        daemon.reaches("model_info", 1, version=3)
        analyst.html = stale
        assert "no longer in quarantine" in analyst.press("b", 409)


def test_a_decision_and_its_undoing_reach_a_scorer_through_kafka(kafka_toy):
    toy, worms = kafka_toy, connections(20, "worm")
    toy.create_topics()
    with toy.daemon("--role", "trainer") as trainer, toy.daemon("--role", "scorer", state="scorer") as scorer:
        analyst = Analyst(toy.state, toy.pipeline, toy.broker.address)
        assert classes(toy.decide(scorer.ready(), worms[:1])) == {"normal"}
        shows(trainer, analyst, "/queue", worms[0]["id"])
        analyst.press("n", label="worm")
        sent = toy.broker.read(toy.topic("labels"))
        assert [(label["id"], label["label"]) for label in sent] == [(worms[0]["id"], "worm")]
        shows(trainer, analyst, "/decisions", "The current model has learned it.")
        scorer.reaches("model_info", 1, version=2)
        assert classes(toy.decide(scorer, [worms[0] | {"id": "twin"}])) == {"worm"}

        analyst.press("u")
        scorer.reaches("model_info", 1, version=3)
        assert classes(toy.decide(scorer, [worms[0] | {"id": "triplet"}])) == {"normal"}


def test_a_refused_model_shows_why_and_cannot_be_returned_to(toy):
    with State(toy.state) as state:
        first = state.models.current()
        checks = {
            "earlier dos": {"harm": 90, "allowed": 12, "of": 300},
            "new alerts": {"harm": 0, "allowed": 9, "of": 40},
        }
        state.models.record(
            replace(first, number=2, parent=1, status="refused", reason="It got worse.", figures=checks)
        )
    analyst = Analyst(toy.state, toy.pipeline)
    page = analyst.press("m")
    assert "Model 2 refused" in page
    assert "It got worse." in page
    assert "earlier dos failed 300 90 12 new alerts 40 0 9" in page
    assert f"{first.summary['scores']['accuracy']:.1%}" in analyst.rows()[1]
    assert "Roll back to model" not in page + analyst.press("j")

"""The console beside a real broker, a trainer and a separate scorer."""

from secrets import token_hex

from playwright.sync_api import expect

from hullwatch.config.loading import load_pipeline
from hullwatch.console.server import serving
from hullwatch.transport.kafka.cluster import Cluster, Topic
from tests.campus import AGENTS, BACKUP, CONTROLLER, INFECTED, RARE_REFRESHES
from tests.console.gestures import agree, ask, visit
from tests.planting import DAY, HOUR, beacon, zeek_lines
from tests.rig import Daemon


def test_decisions_undo_rollback_and_release_reach_a_scorer_and_its_absence_shows(campus, context, broker, tmp_path):
    settings = [f"name=zeek-{token_hex(3)}", RARE_REFRESHES, "retrain.every=1", "output.publish=all"]
    pipeline, options = load_pipeline("zeek", settings), [f"--set={each}" for each in settings]
    Cluster(broker.address, pipeline.kafka).ensure({pipeline.streams["records"]: Topic()})
    trainer, scorer = (
        Daemon("zeek", folder, "--brokers", broker.address, "--role", role, *options)
        for role, folder in (("trainer", campus.folder), ("scorer", tmp_path / "scorer"))
    )
    days = iter(range(1, 10))

    def last_verdict(source, destination, period, **more):
        """On the last of some more hours of a channel."""
        name = token_hex(3)
        lines = zeek_lines(
            beacon(source, destination, period, 0.2, start=next(days) * DAY, length=8 * HOUR, name=name, **more)
        )
        broker.send(pipeline.streams["records"], [(None, line) for line in lines])
        wanted, topic = f"{name}-{len(lines) - 1}", pipeline.topic("verdicts")
        return scorer.until(lambda: [each for each in broker.read(topic) if each["event"]["id"] == wanted])[0]

    def controller_class():
        return last_verdict(INFECTED, CONTROLLER, 150, port=80, sent=420, received=350)["hullwatch"]["class"]

    def becomes(selector, text):
        expect(page.locator(selector)).to_contain_text(text, timeout=120_000)

    with serving(pipeline, campus.folder, broker.address, "ada") as url, context.new_page() as page:
        page.goto(url)
        visit(page, f"/incidents/{campus.incident(INFECTED).id}")
        ask(page, "c").get_by_label("Name of the attack").fill("comfoo")
        agree(page)
        becomes("#last", "Its labels have yet to reach the trainer. No daemon is running")
        with trainer:
            becomes("#daemon", "The trainer runs, but no scorer does")
            with scorer:
                becomes("#last .tag", "learned")
                assert controller_class() == "comfoo"

                visit(page, "/models")
                ask(page, "b")
                agree(page)
                becomes("#verdict", "Model 1 serving")
                assert controller_class() == "unknown"
                visit(page, "/quarantine")
                page.get_by_text("release").click()
                agree(page)
                becomes("#last .tag", "learned")
                assert controller_class() == "comfoo"

                ask(page, "u")
                agree(page)
                becomes("#last .tag", "undone")
                assert controller_class() == "unknown"

                visit(page, f"/incidents/{campus.incident(AGENTS[0]).id}")
                ask(page, "d")
                agree(page)
                becomes("#last .tag", "learned")
                assert last_verdict(AGENTS[0], BACKUP, 240, received=2600)["event"]["kind"] == "event"
            becomes("#daemon", "The trainer runs, but no scorer does")
            trainer.kill()
        becomes("#daemon", "The daemon is not running")

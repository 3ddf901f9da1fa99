"""The console beside a real broker, a trainer and a separate scorer."""

import json
from secrets import token_hex

from playwright.sync_api import expect

from hullwatch.config.loading import load_pipeline
from hullwatch.console.server import serving
from hullwatch.store.models.rollback import roll_back
from hullwatch.store.state import State
from hullwatch.transport.kafka.cluster import Cluster, Topic
from tests.campus import AGENTS, BACKUP, CONTROLLER, INFECTED, LONG_HOST, RARE_REFRESHES, SCANNER, ZEEK, Campus
from tests.console.gestures import agree, ask, shows, visit
from tests.needs import program
from tests.planting import DAY, HOUR, beacon, zeek_lines
from tests.rig import Broker, Daemon, hullwatch, until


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
        becomes("#last", "The next retrain learns it. No daemon is running")
        with trainer:
            becomes("#daemon", "The trainer runs, but no scorer does")
            with scorer:
                becomes("#last .tag", "learned")
                assert controller_class() == "comfoo"

                visit(page, "/models")
                ask(page, "b")
                agree(page)
                becomes("#verdict", "Model 1 accepted")  # The next version adds only the confirmation's guard.
                scorer.until(lambda: "Serving model 3" in scorer.log())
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
                becomes("#last .tag", "in force")
                with State(scorer.state) as scorers:
                    scorer.until(scorers.incidents.rules)
                verdict = last_verdict(AGENTS[0], BACKUP, 240, received=2600)
                # A dismissal does not teach the connection SVMs, so their own verdict may remain, silenced.
                assert verdict["event"]["kind"] == "event" or verdict["hullwatch"]["suppressed"]
            becomes("#daemon", "The trainer runs, but no scorer does")
            trainer.kill()
        becomes("#daemon", "The daemon is not running")


def test_work_is_kept_while_the_broker_is_away_and_comes_back_to_a_restored_folder(campus, context, tmp_path):
    program("java")
    broker, state, restored = Broker(tmp_path / "kafka"), campus.state, tmp_path / "restored"
    scan, agent = campus.incident(SCANNER, "scan"), campus.incident(AGENTS[0])
    hullwatch("rules", "add", "zeek", "--source", LONG_HOST, "--state", campus.folder)
    hullwatch("backup", "zeek", tmp_path / "backup.zip", "--state", campus.folder)

    def command(*words, folder=campus.folder, **options):
        return hullwatch(words[0], "zeek", *words[1:], "--state", folder, **options)

    def decided(folder):
        found = map(json.loads, command("decisions", "--json", folder=folder).stdout.splitlines())
        return [{name: each.get(name) for name in ("id", "label", "author", "note", "undone")} for each in found]

    def trainer(folder):
        return Daemon("zeek", folder, "--brokers", broker.address, "--role", "trainer", "--set", RARE_REFRESHES)

    with serving(ZEEK, campus.folder, broker.address, "ada") as url, context.new_page() as page:
        page.goto(url)
        visit(page, f"/incidents/{scan.id}")
        ask(page, "c")
        agree(page)
        campus.retrain()
        roll_back(state, 1)
        visit(page, "/quarantine")
        page.get_by_text("discard…").click()
        agree(page)
        shows(page, "#list", "Nothing in quarantine")
        assert (
            "no label is in quarantine"
            in hullwatch("labels", "release", "zeek", "--state", campus.folder, status=1).stderr
        )
        page.locator("#discarded").get_by_text("Undo…").click()
        agree(page)
        visit(page, "/status")
        shows(page, "#report", "not yet copied to Kafka")
        for words in (("confirm", campus.incident(INFECTED).id), ("undo",)):
            command(*words, "--by", "bob", "--brokers", broker.address)
    assert "Kept, but not yet" in command("dismiss", agent.id, "--note", "ours", "--brokers", broker.address).stderr
    assert "not yet copied to Kafka" in command("status", status=1).stdout
    assert campus.labels() == {"scan": 150}

    with broker:
        (tmp_path / "rules.toml").write_text('[[suppress]]\nsource = "10.1.0.5"\n')
        changes = ("remove", state.incidents.rules()[0].id), ("add", "--port", "9"), ("import", tmp_path / "rules.toml")
        for verb, *words in changes:
            hullwatch("rules", verb, "zeek", *words, "--state", campus.folder, "--brokers", broker.address)
        stored = state.labels.ever_stored()
        with trainer(campus.folder) as daemon:
            daemon.until(lambda: not state.outbox.unsent())
            broker.send(ZEEK.topic("labels"), [("last", {"id": "last", "label": "normal"})])
            daemon.until(lambda: state.labels.rows(["last"]))
        assert (state.labels.ever_stored(), state.labels.quarantined()) == (stored + 1, 150)

        command("restore", tmp_path / "backup.zip", folder=restored)
        with State(restored, ZEEK) as other, trainer(restored) as daemon:
            daemon.until(lambda: other.labels.rows(["last"]) and not other.decisions.unapplied())
            assert decided(restored) == decided(campus.folder)
            assert [bool(each["undone"]) for each in decided(restored)] == [False, True, False]
            assert (Campus(other).undecided(), Campus(other).labels()) == (campus.undecided(), campus.labels())
            assert set(other.incidents.rules()) == set(state.incidents.rules())
            command("undo", agent.id, "--brokers", broker.address, folder=restored)
            assert (Campus(other).labels(), other.outbox.unsent()) == ({"scan": 150, "normal": 1}, [])

        with serving(ZEEK, campus.folder, broker.address, "ada") as url, context.new_page() as page:
            page.goto(url)
            ask(page, "c")
            agree(page)
            until(lambda: not state.outbox.unsent())
        assert broker.read(ZEEK.topic("labels"))[-1]["decision"]["id"] == state.decisions.history(1)[0].id

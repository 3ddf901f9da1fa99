"""A harmless habit of several hosts on the simulated campus, and what dismissing it teaches."""

from click.testing import CliRunner

from hullwatch.cli.main import app
from hullwatch.config.pipeline import NORMAL
from tests.learning.test_ranking import habit, learn


def teach(campus):
    """Dismiss two incidents of one habit. Returns a third, as it was before, and the decisions."""
    first, second, third = (habit(campus, number)[0] for number in (1, 2, 4))
    decisions = campus.decide([first, second], NORMAL)
    learn(campus)
    return third, decisions


def run(folder, command, *words):
    arguments = [*command.split(), "zeek", *map(str, words), "--state", str(folder)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result

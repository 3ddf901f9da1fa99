"""The manual against the code."""

import json
import re
import shlex

import msgspec
import pytest

from hullwatch.cli.main import app
from hullwatch.config.loading import load_pipeline
from hullwatch.config.pipeline import Pipeline
from hullwatch.config.sections import Sensor
from tests.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def settings(struct, prefix=""):
    for field in msgspec.structs.fields(struct):
        if isinstance(field.default, msgspec.Struct):
            yield from settings(type(field.default), f"{prefix}{field.name}.")
        elif field.name == "sensors":
            yield from settings(Sensor, "sensors.NAME.")
        else:
            shown = isinstance(field.default, bool | int | float | str) and field.default != ""
            yield prefix + field.name, json.dumps(field.default) if shown else ""


def test_the_settings_reference_has_every_setting_with_its_default():
    rows = re.findall(
        r"^\| (`[^|]+`) \|(?: `(.*?)`)?[^|]*\|", (ROOT / "docs" / "settings.md").read_text(), re.MULTILINE
    )
    listed = {name: default for names, default in rows for name in re.findall(r"`([\w.]+)`", names)}
    assert listed == dict(settings(Pipeline))


@every_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


@every_page
def test_examples_are_valid(page, tmp_path):
    for text in blocks(page, "toml"):
        if text.startswith("extends"):
            (file := tmp_path / "example.toml").write_text(text)
            load_pipeline(str(file))
    for line in re.findall(r"^hullwatch [^|>&\n]*", "".join(blocks(page, "sh")).replace("\\\n", ""), re.MULTILINE):
        command, words = app, shlex.split(line, comments=True)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("hullwatch", words)

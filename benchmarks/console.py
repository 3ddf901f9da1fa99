"""How long the console's first page takes in Chromium, with 100,000 simulated alerts behind it and with none."""

import shutil
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.demo.simulator import Simulator
from hullwatch.store.state import State
from tests.console.office import alerts_on, changed, console_process, learn_baseline, store

ALERTS = 100_000
TARGET = 1.0


def scan(baseline):
    simulator, parts = Simulator(1), []
    while sum(map(len, parts)) < ALERTS:
        parts.append(alerts_on(baseline, simulator.take(26_000, {"scan": 1.0})[0]))
    return ScoredBatch.concatenate(parts).take(slice(ALERTS))


def timed(page, keys, selector):
    began = time.perf_counter()
    page.keyboard.type(keys)
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
    return f"{time.perf_counter() - began:.2f}"


def measure(browser, folder, alerts):
    """The console has just started, so its first page also compiles the templates."""
    with (
        console_process("zeek", folder, stderr=subprocess.DEVNULL) as url,
        browser.new_context(bypass_csp=True) as context,
    ):
        page = context.new_page()
        began = time.perf_counter()
        page.goto(url)
        first = time.perf_counter() - began
        if not alerts:
            return first, ["–", "–"]
        assert page.locator("a.row").count() > 0
        return first, [timed(page, "c", "#notice b"), timed(page, "/no such name\n", ".empty")]


def main():
    with TemporaryDirectory() as temporary, sync_playwright() as playwright:
        baseline = learn_baseline(Path(temporary))
        alerts = scan(baseline)
        addresses = [f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}" for number in range(ALERTS)]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print(f"| Alerts | Incidents | First page (s) | Under {TARGET:.0f} s | Confirm one (s) | Search all (s) |")
        print("|--:|--:|--:|---|--:|--:|")
        for number, stored in enumerate((alerts.take(slice(0)), alerts, changed(alerts, source_ip=addresses))):
            folder = shutil.copytree(baseline, Path(temporary) / str(number))
            with State(folder) as state:
                state.recent_db.execute("DELETE FROM incidents")
                store(folder, stored)
                behind = state.recent_db.execute("SELECT total(count), count(*) FROM incidents").fetchone()
            first, others = measure(browser, folder, stored)
            cells = [*(f"{count:,.0f}" for count in behind), f"{first:.2f}", "yes" if first < TARGET else "NO", *others]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

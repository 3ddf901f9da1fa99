"""The console and `hullwatch incidents` with 100,000 simulated incidents. `picture` redraws the README's picture."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from benchmarks.papers.results import DOCS, table
from hullwatch.incidents.incident import IncidentUpdate
from hullwatch.store.state import State
from tests import intrusion, planting
from tests.campus import BACKUP, INFECTED, LONG_HOST, ZEEK, Campus, console_process, first_day, furnish
from tests.rig import hullwatch

INCIDENTS, LARGEST_CASE = 100_000, 2000
TARGET = 1.0
SEARCHES = ("10.3.17.9", "10.3.0.0/16", "3.17", "443", "Host-4711.example", "no such name")


def multiply(campus):
    """Copies of the beacon, each between other addresses. The first are one case, and each other is its own."""
    store, risks = campus.state.incidents, np.random.default_rng(0).uniform(50, 99, INCIDENTS).round(1).tolist()
    beacon = campus.incident(INFECTED)
    (finding, *_), updates = store.findings(beacon.id), []
    for n, risk in enumerate(risks):
        ends = tuple(f"{net}.{2 + (n >> 16)}.{n >> 8 & 255}.{n & 255}" for net in (10, 100))
        same = {"source": ends[0], "destination": ends[1], "domain": f"host-{n}.example", "port": (80, 443)[n % 2]}
        incident = replace(
            beacon, id=f"{n:012x}", case=f"c{n * (n >= LARGEST_CASE):011x}", risk=risk, related=ends, **same
        )
        updates.append(IncidentUpdate(incident, [replace(finding, incident=incident.id, addresses=ends, **same)]))
    store.save(updates)


def trickle(campus):
    """A day's beacon as a live daemon stores it: each connection at a checkpoint of its own."""
    campus.feed(planting.beacon("10.1.0.2", "203.0.113.50", 27, 0.2, start=planting.DAY), checkpoint_rows=1)
    return campus.incident("10.1.0.2")


def seconds(work, *arguments, **options):
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


def measure(page, folder):
    with State(folder, ZEEK) as state:
        live = trickle(campus := Campus(state))
        multiply(campus)

    def ask_and_dismiss():
        page.keyboard.press("d")
        yield seconds(page.wait_for_selector, "#agree")
        page.wait_for_selector("#agree:enabled")
        page.keyboard.press("Enter")
        yield seconds(page.wait_for_selector, "#last b")

    with console_process("zeek", folder, stderr=subprocess.DEVNULL) as url:
        root, rows = url.partition("?")[0], {"The list, on a console that has just started": seconds(page.goto, url)}
        rows["Its last page"] = seconds(page.goto, f"{root}incidents?page={INCIDENTS}")
        for text in SEARCHES:
            taken = seconds(page.goto, f"{root}incidents?find={text}")
            rows[f"Search for {text}: {page.inner_text('#total b')}"] = taken
        rows[f"A case of {LARGEST_CASE:,} incidents"] = seconds(page.goto, f"{root}incidents/c{0:011x}")
        rows[f"A live beacon of {live.connections:,} connections"] = seconds(page.goto, f"{root}incidents/{live.id}")
        rows["Ask to dismiss it"], rows["Dismiss it"] = ask_and_dismiss()
    for words in ((), ("--find", "3.17")):
        command = " ".join(("hullwatch incidents", *words))
        rows[f"`{command}`"] = seconds(hullwatch, "incidents", "zeek", *words, "--state", folder)
    cells = [(name, f"{taken:.2f}", "yes" if taken < TARGET else "NO") for name, taken in rows.items()]
    table(f"{INCIDENTS:,} incidents", ["", "Seconds", f"Under {TARGET:.0f} s"], cells)


def picture(page, folder):
    with State(folder, ZEEK, create=True) as state:
        campus, day = Campus(state), first_day()
        chain = planting.merged(intrusion.calls(hours=3), intrusion.hop(), intrusion.upload())
        chain = chain.with_flows(start=chain.flows.start - 4 * planting.HOUR, end=chain.flows.end - 4 * planting.HOUR)
        day = planting.merged(day.take(day.flows.source_ip.text() != LONG_HOST), chain)
        flows, shift = day.flows, time.time() - planting.MIDNIGHT - 23.05 * planting.HOUR
        known = {BACKUP: "backup.example.com", intrusion.C2: "cdn.update-check.example"}
        names = [known.get(address, "") for address in flows.destination_ip.text()]
        day = day.with_flows(start=flows.start + shift, end=flows.end + shift, domain=names)
        campus.feed(day.take(day.flows.end < time.time()))
        with campus.running(), console_process("zeek", folder, stderr=subprocess.DEVNULL) as url:
            page.goto(url)
            page.goto(f"{url.partition('?')[0]}incidents/{intrusion.case_of(campus).id}")
            page.screenshot(path=DOCS / "images" / "console.png")


def main(part="times"):
    with TemporaryDirectory() as temporary, sync_playwright() as playwright:
        browser, folder = (
            playwright.chromium.launch(executable_path=shutil.which("chromium")),
            Path(temporary) / "state",
        )
        if part == "picture":
            picture(browser.new_page(viewport={"width": 1280, "height": 900}, device_scale_factor=1.5), folder)
        else:
            measure(browser.new_page(bypass_csp=True), furnish(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])

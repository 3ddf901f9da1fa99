"""Scans across a host's ports, across hosts on one port, and across the home network in any order.

Each is a threshold random walk over a source's first contacts (Jung, Paxson, Berger and Balakrishnan, 2004): those
that carry nothing step up, and those that carry data step down. A walk fades over a day, so a slow scan adds up too.
"""

from collections.abc import Iterator

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.data.keys import mix
from hullwatch.detectors.channels import FROM_THE_START, MIN_HABIT_HOSTS, SETTLED_HOURS
from hullwatch.detectors.detector import Detector, Reading, Technique, episode, home_source
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.signs import BACKGROUND, COUNT_BASE_RATE, Observed, Sign, count_strength
from hullwatch.detectors.story import Story
from hullwatch.profiles.bursts import burst_sums
from hullwatch.profiles.fading import HOST_MEMORY_SECONDS
from hullwatch.profiles.prevalence import users_of
from hullwatch.profiles.traffic import Subject, Traffic
from hullwatch.text import counted

PORTS = Subject("ports", 1 << 17, lambda c: (c.unicast & c.probe, [c.source, c.destination]), distinct=lambda c: c.port)
HOSTS = Subject("hosts", 1 << 17, lambda c: (c.unicast & c.probe, [c.source, c.port]), distinct=lambda c: c.destination)
SWEEP = Subject(
    "sweep",
    1 << 16,
    lambda c: (c.unicast & c.probe & c.internal & ~(c.dns & ~c.tcp), [c.source]),
    distinct=lambda c: mix(c.destination, c.port),
)
SUCCESS_STEP = -2.0
THRESHOLD = 25
OUTSIDE_HOSTS_THRESHOLD = 100
"""Browsers and peer-to-peer programs leave many connections to the outside unused or unanswered."""
SWEEP_SECONDS = 3600
MIN_ROUNDS, MAX_DOWN_SHARE = 5, 0.2
"""A monitor comes back so often, and finds no more than this share of its services down."""
MIN_SEEKING = 5
"""A host whose walk on a port has come so far looks for peers there."""

TRIED = Sign("first_contacts", 1.0, "It tried many ports or hosts for the first time, and exchanged no data with most.")
NOISE = Sign(
    "internet_noise",
    BACKGROUND,
    doubt="It comes from outside, and every public address gets such traffic all day.",
    is_ceiling=True,
)
MONITOR = Sign(
    "monitor",
    -1.5,
    doubt="It has checked the same open ports about {0:,.0f} times, as a monitor does.",
    is_ceiling=True,
)


def observe(traffic: Traffic) -> Iterator[Reading]:
    source, destination, port, probe = traffic.source, traffic.destination, traffic.port, traffic.probe
    taken = traffic.unicast & traffic.counted
    first = traffic.keyed("contacts", 1 << 20, taken, source, destination, port).returned(HOST_MEMORY_SECONDS)
    steps = np.where(probe, 1.0, SUCCESS_STEP * ~(traffic.completed & traffic.empty)) * first
    noise, habit = NOISE(~traffic.from_home), list[Observed]()
    # Among a host's ports, an open one does not step down: it is what the scanner looks for.
    for subject, fixed, stepping, threshold in (
        (PORTS, destination, probe, THRESHOLD),
        (HOSTS, port, probe | first, np.where(traffic.outbound, OUTSIDE_HOSTS_THRESHOLD, THRESHOLD)),
    ):
        walks = traffic.keyed(f"{subject.name} walk", 1 << 18, taken & stepping, source, fixed, traffic.internal)
        walk = walks.fading("walk", steps, HOST_MEMORY_SECONDS)
        signs = TRIED(walk, count_strength(walk, threshold)), noise
        if subject is HOSTS:
            habit.append(_habit(traffic, walk))
        yield Reading(subject, traffic.profiles(subject), (*signs, *habit), support=first)
    sweeps = traffic.profiles(SWEEP)
    walk = burst_sums(sweeps, "walk", steps, SWEEP_SECONDS)
    tried = TRIED(walk, count_strength(walk, THRESHOLD))
    yield Reading(SWEEP, sweeps, [tried, *habit], support=first, restart=walk < 1.001)


def _habit(traffic: Traffic, walk: Floats) -> Observed:
    """Many hosts have looked for peers on this port since the first day, as those that share updates do."""
    seeking = traffic.from_home & traffic.probe & (walk >= MIN_SEEKING)
    seekers = traffic.keyed("seekers", 1 << 16, seeking, traffic.source, traffic.port)
    users, first_seen = users_of(seekers, "sought ports", 1 << 14, traffic.port)
    return FROM_THE_START(users * (users >= MIN_HABIT_HOSTS) * (first_seen <= SETTLED_HOURS))


def hindsight(finding: Finding) -> tuple[Sign, float] | None:
    rounds = finding.connections / max(finding.distinct, 1)
    is_monitor = rounds >= MIN_ROUNDS and finding.unanswered <= MAX_DOWN_SHARE * finding.connections
    return (MONITOR, rounds) if is_monitor else None


def message(story: Story) -> str:
    return f"{story.who} scanned {_scanned(story)} in {story.span} ({story.count})"


def _scanned(story: Story) -> str:
    """A repeated scan has a finding for each time, so these are the most of any one."""
    by_ports, by_hosts, sweeps = ([f for f in story.findings if f.subject == s.name] for s in (PORTS, HOSTS, SWEEP))
    ports, hosts, swept = (max((f.distinct for f in found), default=0) for found in (by_ports, by_hosts, sweeps))
    if not story.source:
        return story.destination or "home hosts"
    if swept > 1.5 * sum(finding.distinct for finding in by_ports + by_hosts):
        return f"{counted(swept, 'port')} across the home network"
    if not hosts:
        targets = {finding.destination for finding in by_ports}
        whom = story.destination or counted(len(targets), "host")
        return f"{'up to ' * (len(targets) > 1)}{counted(ports, 'port')} of {whom}"
    lines = {finding.port for finding in by_hosts}
    on = (
        f"on each of {len(lines):,} ports"
        if len(lines) > 1
        else "by ping"
        if None in lines
        else f"on port {by_hosts[0].port}"
    )
    most = "up to " * (len({finding.distinct for finding in by_hosts}) > 1)
    return f"{most}{counted(hosts, 'host')} {on}" + f", and up to {ports:,} ports of one" * (ports > 0)


SCAN = Detector(
    kind="scan",
    source="probing",
    technique=Technique("T1046", "Network Service Discovery", "Discovery"),
    subjects=(SWEEP, PORTS, HOSTS),
    signs=(TRIED, NOISE, FROM_THE_START, MONITOR),
    base_rate=COUNT_BASE_RATE,
    caveat="Inventory and vulnerability scanners do the same.",
    deed="scanned {whom}",
    advice="Check whether {who} is a scanner of yours. If not, look at what it did next with the hosts that answered.",
    observe=observe,
    place=lambda finding: episode(finding, "scan", home_source(finding)),
    message=message,
    hindsight=hindsight,
    may_be_scheduled=True,
    subjects_overlap=True,
)

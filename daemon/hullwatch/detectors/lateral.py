"""Lateral movement: one home host administers another, puts a program on it, or makes it run something.

Administrators do all of this too. So a first link alone stays low, and is raised by what happens around it.
"""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from hullwatch.data.arrays import Bools
from hullwatch.detectors.channels import SETTLED_HOURS
from hullwatch.detectors.detector import Detector, Reading, Technique, episode
from hullwatch.detectors.signs import Sign
from hullwatch.detectors.story import Story
from hullwatch.profiles.columns import Columns
from hullwatch.profiles.logs import CONN
from hullwatch.profiles.traffic import Subject, Traffic

SESSION_PORTS, WINRM_PORTS = (22, 23, 3389, 5900), (5985, 5986)
KERBEROS_PORT = 88
MIN_SESSION_BYTES = 8000
"""A smaller session is a failed login or a check."""
ADMIN_SHARE = re.compile(r"(ADMIN|[A-Z])\$")
RUNS = re.compile(
    r"R?(CreateService\w*|ChangeServiceConfig[AW]|StartService[AW])|NetrJobAdd|SchRpc(RegisterTask|Run)|ExecMethod\w*"
)
FAN_OUT_SECONDS, MAX_FAN_OUT = 600, 8
HABIT_SECONDS, HABIT_LINKS = 14 * 86_400, (4, 12)
"""A source that had opened so many links before is an administrator's."""
FORGOTTEN_SECONDS = 30 * 86_400

SESSION = Sign("remote_session", 2.0, "It opened a remote session on that host.")
WINRM = Sign("remote_shell", 2.3, "It ran commands there through WinRM.")
SHARE = Sign("admin_share", 2.0, "It opened an administrative share.")
PROGRAM = Sign("program_written", 2.8, "It wrote a program to that host over SMB.")
EXECUTION = Sign("remote_execution", 3.7, "It made that host run a service, a task or a method.")
REPLICATION = Sign("replication", 7.0, "It asked for the directory's secrets, and is no domain controller.")
ENUMERATION = Sign("enumeration", 0.7, "It listed that host's shares or sessions.")
ACTS = (SESSION, WINRM, SHARE, PROGRAM, EXECUTION, REPLICATION, ENUMERATION)
"""A profile keeps each as a bit, by its place here."""
FIRST = Sign("first_link", 0.4, "It had not done so in the first {0:duration} of the records.")
FAN_OUT = Sign("fan_out", 1.0, "It reached about {0:.0f} new hosts within minutes.")
HABIT = Sign("administrator", -1.2, doubt="This host often administers others.")
PHRASES = {
    REPLICATION: "asked {} for directory replication",
    EXECUTION: "ran a service or a task on {}",
    PROGRAM: "wrote a program to {}",
    WINRM: "ran commands on {}",
    SHARE: "opened an administrative share of {}",
    SESSION: "opened a first remote session on {}",
    ENUMERATION: "listed the shares of {}",
}


def _is_session(columns: Columns) -> Bools:
    worked = columns.tcp & (columns.sent + columns.received >= MIN_SESSION_BYTES)
    return np.asarray(columns.internal & worked & columns.on_ports(SESSION_PORTS + WINRM_PORTS))


LINK = Subject("link", 1 << 17, lambda c: (_is_session(c), [c.source, c.destination]), FORGOTTEN_SECONDS)


def observe(traffic: Traffic) -> Iterator[Reading]:
    if not traffic.internal.any():
        return
    spread, events = traffic.logs.spread, traffic.logs.events
    smb, files, rpc = events.smb, events.files, events.rpc
    serves = (traffic.port == KERBEROS_PORT) & ~traffic.empty & traffic.connections
    serves |= spread("logins", events.logins.protocol.equals("kerberos")) | spread(
        "rpc", rpc.interface.equals("drsuapi")
    )
    if (serves := serves & traffic.internal).any():
        traffic.first("domain controllers", 1 << 12, serves, traffic.destination)
    if (replicates := spread("rpc", rpc.operation.equals("DRSGetNCChanges"))).any():
        replicates &= ~traffic.knows("domain controllers", traffic.source)
    sessions, winrm = _is_session(traffic) & traffic.connections, traffic.on_ports(WINRM_PORTS)
    written = spread("smb", (smb.executable == 1) & smb.action.equals("write"))
    written |= spread("files", (files.executable == 1) & (files.upload == 1) & files.protocol.equals("smb"))
    shown = {
        SESSION: sessions & ~winrm,
        WINRM: sessions & winrm,
        SHARE: spread("smb", smb.share.apply(lambda name: bool(ADMIN_SHARE.fullmatch(name)), bool)),
        PROGRAM: written,
        EXECUTION: spread("rpc", rpc.operation.apply(lambda name: bool(RUNS.fullmatch(name)), bool)),
        REPLICATION: replicates,
        ENUMERATION: spread("rpc", rpc.operation.equals("NetrShareEnum") | rpc.operation.equals("NetrSessionEnum")),
    }
    yield from _read(traffic, shown)


def _read(traffic: Traffic, shown: Mapping[Sign, Bools]) -> Iterator[Reading]:
    bits = sum(
        (rows * np.uint32(1 << ACTS.index(sign)) for sign, rows in shown.items()),
        np.zeros(len(traffic.port), np.uint32),
    )
    if not (taken := (bits != 0) & traffic.internal).any():
        return
    links = traffic.profiles_by(LINK, taken, LINK.keys(traffic)[1])
    before, marks = links.marks("acts", bits)
    has = {sign: marks & np.uint32(1 << place) != 0 for place, sign in enumerate(ACTS)}
    has[SESSION] &= ~has[WINRM]
    sources = traffic.keyed("administrators", 1 << 16, taken, traffic.source)
    lately = sources.fading("lately", links.fresh, FAN_OUT_SECONDS)
    earlier = sources.fading("ever", links.fresh, HABIT_SECONDS) - sources.fading("today", links.fresh, 6 * 3600)
    signs = (
        *(sign(rows) for sign, rows in has.items()),
        FIRST(traffic.hours * 3600, links.fresh & (traffic.hours > SETTLED_HOURS)),
        FAN_OUT(np.ceil(lately), np.log(lately.clip(1, MAX_FAN_OUT))),
        HABIT(earlier, np.interp(earlier, HABIT_LINKS, (0, 1))),
    )
    yield Reading(LINK, links, signs, before != marks, support=taken * 1.0)


def message(story: Story) -> str:
    shown = {sign.name for sign in story.top.signs}
    phrase = next(phrase for sign, phrase in PHRASES.items() if sign.name in shown)
    return f"{story.who} {phrase.format(story.whom_at_end)}{story.aside}"


LATERAL = Detector(
    kind="lateral",
    source="administration",
    technique=Technique("T1021", "Remote Services", "Lateral Movement"),
    subjects=(LINK,),
    signs=(*ACTS, FIRST, FAN_OUT, HABIT),
    base_rate=-3.6,
    caveat="Administrators and deployment tools do the same.",
    deed="moved to {whom}",
    advice="Check which account logged in on {whom} and what it ran. If no administrator did, isolate both ends.",
    observe=observe,
    logs=(CONN, "logins", "smb", "files", "rpc"),
    place=lambda finding: episode(finding, "lateral", finding.host, finding.addresses[1]),
    message=message,
    reaches_target=True,
    may_be_scheduled=True,
)

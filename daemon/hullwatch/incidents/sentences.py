"""What an incident says of itself: one sentence, the reasons for it, and what speaks against it."""

from collections.abc import Iterator, Sequence

from hullwatch.config.pipeline import UNKNOWN
from hullwatch.incidents.grouping import is_jittered
from hullwatch.incidents.incident import CHANNELS, Finding, Incident
from hullwatch.text import byte_size, duration, printable


def describe(incident: Incident, findings: Sequence[Finding]) -> None:
    """`findings` has the strongest first."""
    known = (
        f"; the model knows it as {incident.class_}"
        if incident.class_ != UNKNOWN and incident.kind != "learned"
        else ""
    )
    incident.message = printable(_message(incident, findings) + known + ".")
    remarks = list(_remarks(incident, findings))
    incident.reasons = tuple(printable(text) for suspicious, text in remarks if suspicious)
    incident.doubts = tuple(printable(text) for suspicious, text in remarks if not suspicious)


def _message(incident: Incident, findings: Sequence[Finding]) -> str:
    top, who, whom = findings[0], _source(incident, findings), _destination(incident, findings)
    span, connections = duration(incident.end - incident.start), _many(incident.connections, "connection")
    match incident.kind:
        case "beacon":
            about = "about " * (top.measures["jitter"] > 0.1)
            every = f"{about}every {duration(top.measures['period'], short=True)}"
            return f"{who} contacted {whom} {every} for {span} ({connections}){_sharing(incident, findings)}"
        case "persistent" if top.measures["longest"] > 0.8 * top.measures["present"] and incident.connections < 50:
            longest = duration(top.measures["longest"])
            return f"{who} stayed connected to {whom} for {longest}{_sharing(incident, findings)}"
        case "persistent":
            failed = f", {top.measures['unanswered']:.0%} unanswered" * (top.measures["unanswered"] > 0.2)
            return f"{who} kept calling {whom} for {span} ({connections}{failed}){_sharing(incident, findings)}"
        case "exfiltration":
            sent = byte_size(max(incident.sent, top.measures["uploaded"]))
            back = byte_size(incident.received)
            return f"{who} sent {sent} to {whom} in {span}, and got {back} back{_sharing(incident, findings)}"
        case "scan":
            return f"{who} scanned {_scanned(incident, findings)} in {span} ({connections})"
        case "brute_force":
            return f"{who} made {_many(incident.connections, 'short login attempt')} on {whom} in {span}"
        case "flood":
            return f"{who} flooded {whom} with {connections} ({byte_size(incident.sent)}) in {span}"
        case "tunnel" if incident.domain:
            return f"{who} asked for long, ever new names under {incident.domain} for {span} ({connections})"
        case "tunnel":
            return f"{who} sent unusually large DNS queries to {whom} for {span} ({connections})"
        case "listed":
            entry = top.note if len(findings) == 1 else f"{top.note}, and others"
            return f"{who} contacted {whom} ({connections}), which matches {entry}"
    like = f"like {top.note}" if top.note and incident.kind == "learned" else "unlike normal traffic"
    if not any(top.addresses):
        return f"{_many(incident.connections, 'record')} in {span} looked {like}"
    return f"{who} made {connections} to {whom} that looked {like}"


def _source(incident: Incident, findings: Sequence[Finding]) -> str:
    if incident.source:
        return incident.source
    sources = {finding.source for finding in findings}
    outside = "outside " * (incident.direction == "inbound")
    return f"Many {outside}addresses" if "" in sources else f"{len(sources):,} {outside}addresses"


def _destination(incident: Incident, findings: Sequence[Finding]) -> str:
    if host := incident.domain if incident.kind != "tunnel" and incident.domain else incident.destination:
        if incident.port is None and len(findings) == 1 and findings[0].main_port:
            return f"{host}, mostly on port {findings[0].main_port},"
        return (
            host if incident.port is None else f"[{host}]:{incident.port}" if ":" in host else f"{host}:{incident.port}"
        )
    names = {finding.domain or finding.destination for finding in findings}
    if "" in names and (sprayed := round(findings[0].measures.get("hosts", 0))) > 2 and incident.kind == "brute_force":
        return f"port {findings[0].port} of about {sprayed:,} hosts"
    hosts = "several hosts" if "" in names or len(names) == 1 else _many(len(names), "host")
    return hosts if incident.port is None else f"port {incident.port} of {hosts}"


def _scanned(incident: Incident, findings: Sequence[Finding]) -> str:
    ports, hosts = (
        max((f.measures["tried"] for f in findings if f.subject == subject), default=0)
        for subject in ("ports", "hosts")
    )
    if not incident.source:
        return incident.destination or "home hosts"
    swept = max((finding.measures["tried"] for finding in findings if finding.subject == "sweep"), default=0)
    if swept > 1.5 * sum(finding.measures["tried"] for finding in findings if finding.subject != "sweep"):
        return f"about {_many(round(swept), 'port')} across the home network"
    if not hosts:
        targets = incident.destination or _many(len({finding.destination for finding in findings}), "host")
        return f"about {_many(round(ports), 'port')} of {targets}"
    lines = {finding.port for finding in findings if finding.subject == "hosts"}
    on = (
        "by ping"
        if lines == {None}
        else f"on port {min(filter(None, lines), default=0)}"
        if len(lines) == 1
        else f"on {len(lines)} ports"
    )
    return f"about {_many(round(hosts), 'host')} {on}" + f", and up to {ports:,.0f} ports of one" * (ports > 0)


def _sharing(incident: Incident, findings: Sequence[Finding]) -> str:
    if incident.users is None or len(findings) > 1:
        return ""
    return "; no other host uses it" if incident.users == 1 else f"; {incident.users:,} hosts use it"


def _remarks(incident: Incident, findings: Sequence[Finding]) -> Iterator[tuple[bool, str]]:
    """Each with whether it is suspicious."""
    top = findings[0]
    if top.subject in CHANNELS:
        yield from _behaviour_on_channel(incident, top)
        yield from _destination_of_channel(incident, findings)
    else:
        reason, doubt = GENERAL[top.kind]
        yield from ((True, reason.format(note=top.note)), (False, doubt))
    if incident.direction == "inbound" and top.kind in ("scan", "brute_force", "listed"):
        yield False, "It comes from outside, and every public address gets such traffic all day."
    if incident.suppressed:
        yield False, "A suppression rule of the pipeline silences it."


GENERAL = {
    "scan": (
        "It tried many ports or hosts for the first time, and exchanged no data with most.",
        "Inventory and vulnerability scanners do the same.",
    ),
    "brute_force": (
        "The sessions were short and of one size, as failed logins are.",
        "Connection records do not say whether a login failed. A script with a stale password looks the same.",
    ),
    "flood": (
        "One service got far more traffic in seconds than is usual.",
        "A load test or a retry storm looks the same.",
    ),
    "tunnel": (
        "The queries are long enough, and many enough, to carry data.",
        "Some security products look up hashes through DNS.",
    ),
    "listed": ("It matches {note}.", "Entries go stale, and one address may serve many customers."),
    "learned": (
        "The model finds it like connections that were labelled {note}.",
        "It is only as right as those labels.",
    ),
    "anomaly": ("The model has seen no normal traffic like it.", "New software and rare tasks are unusual too."),
}


def _behaviour_on_channel(incident: Incident, top: Finding) -> Iterator[tuple[bool, str]]:
    measures = top.measures
    if top.kind == "exfiltration":
        yield True, "Far more went out than came back."
        yield False, "Backups and uploads to cloud storage look the same."
    if measures["check_ins"] >= 12:
        period, jitter = duration(measures["period"], short=True), measures["jitter"]
        yield True, f"It keeps a rhythm: the gaps are {period}, give or take {jitter:.0%}."
        if is_jittered(top):
            yield True, "The gaps vary as if jitter were added, which malware does to hide."
        elif measures["period"] > 120:
            yield False, "It runs like clockwork, as most update checks and heartbeats do."
        same = measures["same_size"] > 0.6
        yield same, "The connections are all about one size." if same else "The connections differ in size."
    if measures["longest"] >= 3600:
        yield True, f"Its longest connection lasted {duration(measures['longest'])}."
    if top.kind == "persistent":
        yield True, f"It was in touch for {duration(min(measures['present'], incident.end - incident.start))}."
        yield False, "Chat, push and sync clients stay in touch all day too."
    if measures["unanswered"] > 0.5:
        yield True, f"It goes on although {measures['unanswered']:.0%} of its attempts get no data."


def _destination_of_channel(incident: Incident, findings: Sequence[Finding]) -> Iterator[tuple[bool, str]]:
    top = findings[0]
    users, hosts = int(top.measures["users"]), int(top.measures["hosts"])
    if any(finding.peers for finding in findings):
        yield (
            True,
            f"It keeps the same schedule with {len(findings):,} peers on high ports, as a peer-to-peer bot does.",
        )
    if top.direction == "internal":
        yield False, "Both ends are at home, where monitors and agents poll all day."
    elif top.direction != "outbound":
        yield False, "It comes from outside, as monitors and crawlers do."
    elif users > 1:
        yield False, f"{users:,} home hosts use this destination."
    elif hosts > 2:
        yield True, f"Of {hosts:,} home hosts, only this one uses the destination."
    else:
        yield False, "Too few hosts are watched to tell whether the destination is rare."
    if top.direction == "outbound":
        yield (
            not top.domain,
            f"The destination is named {top.domain}." if top.domain else "No name is known for the destination.",
        )
        if top.measures["first_seen"]:
            yield (
                True,
                f"No home host used it in the first {duration(top.measures['first_seen'] * 3600)} of the records.",
            )


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

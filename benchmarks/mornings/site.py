"""A generated site: people browse, and programs return under other names and addresses, on other hosts."""

from dataclasses import dataclass

import numpy as np

from benchmarks.mornings.casts import BROWSER, Program
from hullwatch.data.batch import Batch
from hullwatch.data.events import Alerts, Events, Handshakes, Lookups, Requests
from hullwatch.formats.decoders import decoder_for
from hullwatch.incidents.incident import Incident
from tests import planting
from tests.campus import ZEEK
from tests.logs import records
from tests.planting import DAY, HOUR, MIDNIGHT

HOSTS, VISITS = 60, 900
RESOLVER = "10.9.0.53"
PERIOD_DRIFT, SIZE_DRIFT = 0.08, 0.2
"""From one return to the next, in factors of e."""
NOISY_ALERTS = (
    ("Cloud storage in use", "Potential Corporate Privacy Violation", 1),
    ("Lookup of an uncommon suffix", "Potentially Bad Traffic", 2),
    ("Stream out of window", "Generic Protocol Command Decode", 3),
)


@dataclass(frozen=True)
class Episode:
    title: str
    is_attack: bool
    number: int


class Site:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.episodes: dict[str, Episode] = {}
        """By its other end: an address, or for lookups the host with the domain."""
        self._batches, self._tables = [], []

    def browse(self, day: int) -> None:
        """With the alerts that any sensor raises all day."""
        web = planting.browsing(HOSTS, VISITS, sites=300, seed=self.random.integers(1 << 30), name=f"web{day}")
        hosts, servers = web.flows.source_ip.tolist(), web.flows.destination_ip.tolist()
        times, names = (
            web.flows.start - MIDNIGHT + day * DAY,
            [f"www.w{each.replace('.', '-')}.example" for each in servers],
        )
        self._batches.append(
            web.with_flows(start=web.flows.start + day * DAY, end=web.flows.end + day * DAY, domain=names)
        )
        self._tables.append(
            records(Lookups, times, hosts, RESOLVER, 53, query=names, type="A", rcode="NOERROR", answers=servers)
        )
        self._tables.append(records(Handshakes, times, hosts, servers, 443, server_name=names, ja4=BROWSER))
        for first, (text, category, severity) in enumerate(NOISY_ALERTS):
            some = slice(first, None, 30)
            self._alert(times[some], hosts[some], servers[some], 443, text, category, severity)

    def run(self, program: Program, day: int, *, is_attack: bool, check_ins: int = 0, host: str = "") -> Episode:
        random, episode = self.random, Episode(program.title, is_attack, len(self.episodes))
        number, host = episode.number, host or f"10.1.0.{random.integers(HOSTS)}"
        server, name = f"198.19.{number % 250}.{1 + number // 250}", program.name.format(number)
        period = program.period * random.lognormal(0, PERIOD_DRIFT)
        count = check_ins or max(2, int(program.hours * random.uniform(0.8, 1.3) * HOUR / period))
        times = np.cumsum(period * random.uniform(1 - program.jitter, 1 + program.jitter, count))
        times += day * DAY + random.uniform(0, DAY - HOUR - times[-1])
        if program.protocol == "dns":
            queries = [f"{random.bytes(20).hex()}.{name}" for _ in times]
            self._tables.append(records(Lookups, times, host, RESOLVER, 53, query=queries, type="A", rcode="NOERROR"))
            self.episodes[f"{host} {name.partition('.')[2]} {number}"] = episode
            return episode
        self.episodes[server] = episode
        sent, received = (
            size * random.lognormal(0, SIZE_DRIFT) * random.lognormal(0, program.spread, count)
            for size in (program.sent, program.received)
        )
        more = {"domain": name}
        if program.protocol == "upload":
            received, more = 4000 + sent / 54, more | {"seconds": 20, "destination_packets": np.ceil(sent / 2800) + 5}
        self._batches.append(
            planting.connections(f"e{number}", times, host, server, program.port, sent, received, **more)
        )
        self._log(program, number, name, (times, host, server, program.port))
        return episode

    def day(self, day: int, steps: int):
        """What was planted since the last call, in steps of time. The connections go through Zeek's reader."""
        planted, events = planting.merged(*self._batches), Events.of(self._tables)
        self._batches, self._tables = [], []
        lines = planting.zeek_lines(planted)
        batch: Batch = decoder_for(ZEEK, "records", site="").decode(lines, [None] * len(lines)).batch
        batch = batch.with_flows(domain=planted.flows.domain)

        def step_of(times):
            return ((times - MIDNIGHT - day * DAY) * steps // DAY).clip(0, steps - 1)

        return [
            (events.take(lambda table, n=n: step_of(table.time) == n), batch.take(step_of(batch.flows.end) == n))
            for n in range(steps)
        ]

    def episodes_of(self, incident: Incident) -> set[Episode]:
        if incident.kind == "tunnel":
            keys = [key for key in self.episodes if key.startswith(f"{incident.source} {incident.domain} ")]
            return {self.episodes[key] for key in keys[-1:]}
        return {self.episodes[address] for address in incident.related if address in self.episodes}

    def is_attack(self, incident: Incident) -> bool:
        return any(episode.is_attack for episode in self.episodes_of(incident))

    def _log(self, program: Program, number: int, name: str, ends: tuple) -> None:
        (times, host, server, port), client = ends, program.client.format(number)
        if name:
            answer = {"query": name, "type": "A", "rcode": "NOERROR", "answers": server}
            self._tables.append(records(Lookups, times[:1], host, RESOLVER, 53, **answer))
        if program.protocol in ("tls", "upload"):
            certificate = program.certificate.format(number).encode().hex()
            subject = "CN=localhost" if program.self_signed else f"CN={name}"
            shown = {"fingerprint": certificate, "self_signed": float(program.self_signed), "subject": subject}
            self._tables.append(records(Handshakes, *ends, server_name=name, ja4=client, **shown))
        elif program.protocol in ("get", "post"):
            type_ = "application/x-dosexec" if program.protocol == "get" else "text/plain"
            request = {"method": program.protocol.upper(), "user_agent": client, "response_type": type_}
            self._tables.append(records(Requests, *ends, host=name or server, **request))
        if program.signature:
            self._alert(times, host, server, port, program.signature, "A Network Trojan was detected", 1)

    def _alert(self, times, host, server, port, text: str, category: str, severity: int) -> None:
        alert = {"origin": "signature", "id": text, "signature": text, "category": category, "severity": severity}
        self._tables.append(records(Alerts, times, host, server, port, **alert))

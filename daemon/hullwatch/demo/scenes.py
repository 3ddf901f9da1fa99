"""The kinds of traffic on the simulated network. Outside addresses are from the ranges kept for documentation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

Spread = tuple[float, float]
"""A log-normal's median, and the deviation of its logarithm."""


def hosts(network: str, first: int, count: int) -> tuple[str, ...]:
    return tuple(f"{network}.{number}" for number in range(first, first + count))


DESKS = hosts("10.0.1", 10, 60)
SERVERS = hosts("10.0.0", 10, 6)
RESOLVERS = hosts("10.0.0", 2, 2)
SITES = hosts("203.0.113", 1, 200)
CLOUD = hosts("203.0.113", 1, 8)
VISITORS = hosts("198.51.100", 1, 80)

CLEAN = (("SF", "ShADadFf"),) * 4 + (("SF", "ShADadfF"),) * 2
MIXED = CLEAN * 3 + (("RSTO", "ShADadR"), ("RSTR", "ShADadr"), ("SF", "ShADadtFf"), ("S1", "ShADad"))
ANSWERED = (("SF", "Dd"),)
FAILED = (("S0", "S"), ("REJ", "Sr"))


@dataclass(frozen=True, eq=False)
class Scene:
    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    ports: Sequence[int]
    service: str = ""
    sent: Spread = (1, 0)
    received: Spread = (1, 0)
    seconds: Spread = (0.001, 0.5)
    endings: tuple[tuple[str, str], ...] = MIXED
    """States with their histories, drawn evenly."""
    proto: str = "tcp"
    period: float = 0
    """Seconds between one host's calls, if they are regular."""


BROWSING = Scene(DESKS, SITES, [443], "ssl", (1500, 0.7), (14_000, 1.5), (2, 1.3))
LOOKUP = Scene(DESKS, RESOLVERS, [53], "dns", (42, 0.2), (110, 0.5), (0.015, 1), ANSWERED, "udp")
LOGIN = Scene(DESKS[:5], SERVERS, [22], "ssh", (9000, 1.2), (30_000, 1.5), (60, 1.2))

NORMAL_SCENES = {
    BROWSING: 36.0,
    LOOKUP: 24.0,
    replace(BROWSING, ports=[80], service="http", sent=(420, 0.5), received=(3000, 1.6), seconds=(0.3, 1)): 7.0,
    replace(BROWSING, service="quic", proto="udp", endings=ANSWERED, sent=(4000, 0.6)): 5.0,
    replace(BROWSING, destinations=CLOUD, sent=(900_000, 0.7), received=(6000, 0.4), seconds=(12, 0.7)): 3.0,
    replace(BROWSING, sources=VISITORS, destinations=SERVERS[:2], received=(25_000, 1), seconds=(0.8, 1)): 8.0,
    replace(BROWSING, ports=[80, 443], endings=FAILED): 1.5,
    replace(LOOKUP, endings=(("S0", "D"),)): 0.3,
    replace(LOOKUP, ports=[123], service="ntp", sent=(48, 0), received=(48, 0), period=64): 2.0,
    Scene(DESKS, SERVERS[2:4], [445], "smb", (6000, 1.3), (20_000, 1.8), (8, 1.2)): 5.0,
    Scene(DESKS, SERVERS[4:5], [993, 587], "ssl", (1800, 0.9), (8000, 1.2), (1.5, 0.9)): 3.0,
    Scene(SERVERS[5:], SERVERS, [9100], "http", (240, 0), (15_000, 0.05), (0.05, 0.4), CLEAN, period=15): 1.0,
    Scene(DESKS[:5], SERVERS, [0], "", (56, 0), (56, 0), (0.001, 0.5), (("OTH", ""),), "icmp"): 0.5,
    LOGIN: 0.7,
}
"""Each with its weight."""

IMPLANT = Scene(DESKS[17:18], ("192.0.2.77",), [443], "ssl", (620, 0.02), (240, 0.05), (0.2, 0.2), CLEAN)
IMPLANT_SECONDS, IMPLANT_JITTER = 30, 0.2
INTRUDER_STEPS = (
    (5400, Scene(IMPLANT.sources, SERVERS[3:4], [3389], "rdp", (400_000, 0), (6e6, 0), (900, 0), CLEAN)),
    (7200, Scene(SERVERS[3:4], ("192.0.2.140",), [443], "ssl", (45e6, 0), (90_000, 0), (240, 0), CLEAN)),
)
"""What is done through the implant, each so many seconds after its first call: a hop to a server, and an upload."""

ATTACK_SCENES = {
    "scan": Scene(DESKS[40:41], hosts("10.0.0", 1, 250), range(1, 1025), endings=FAILED),
    "flood": Scene(hosts("192.0.2", 1, 250), SERVERS[:1], [443], endings=FAILED[:1]),
    "brute_force": Scene(("192.0.2.251",), SERVERS[:3], [22], "ssh", (1250, 0.03), (2100, 0.03), (2.5, 0.25), CLEAN),
    "beacon": Scene(DESKS, ("192.0.2.252",), [443], "ssl", (310, 0.01), (180, 0.1), (0.12, 0.2), CLEAN, period=10),
    # Hides between browsing and backups: the same desks, the same cloud, and uploads of a size between theirs.
    "exfiltration": replace(
        BROWSING, destinations=CLOUD, sent=(40_000, 0.2), received=(5000, 0.2), seconds=(3, 0.3), endings=CLEAN
    ),
}

"""Generated days of harmless habits that look like intrusions. The hosts are those of `planting.browsing`."""

import numpy as np

from tests.planting import DAY, HOUR, beacon, connections, merged, upload

HOSTS = [f"10.1.0.{number}" for number in range(30)]


def datagrams(name, times, source, destination, port, seconds, out, back, **more):
    """`out` and `back` are each way's packets a second, and bytes a packet."""
    sent, received = (np.ceil(rate * np.asarray(seconds)) for rate, _ in (out, back))
    counts = {"source_packets": sent, "destination_packets": received, "transport": "udp"}
    sizes = sent * out[1], received * back[1]
    return connections(name, times, source, destination, port, *sizes, seconds, **counts | more)


def calls(random, out=(180, 1050), back=(50, 140)):
    """Sixteen people each share a screen through a relay of their own."""
    times, seconds = random.uniform(9 * HOUR, 16 * HOUR, 16), random.uniform(1500, 3400, 16)
    return datagrams("call", times, HOSTS[:16], [f"198.51.100.{n}" for n in range(16)], 8801, seconds, out, back)


def cloud_sync(random):
    """Twelve hosts wait for changes all day, and each uploads some hundred megabytes."""
    parts = []
    for host in HOSTS[8:20]:
        seed, megabytes = random.integers(1 << 30), random.uniform(50, 600)
        named = {"domain": "notify.sync.example", "seconds": 55}
        parts.append(beacon(host, "192.0.2.50", 60, 0.3, seed=seed, name=f"wait{host}", **named))
        sent = upload(host, "192.0.2.51", megabytes, 40, start=9 * HOUR, length=8 * HOUR, name=f"sync{host}")
        parts.append(sent.with_flows(domain=["store.sync.example"] * len(sent)))
    return merged(*parts)


def bittorrent(random):
    """Most of 500 peers are gone, and eighty take pieces."""
    peers, times = [f"198.19.{n // 250}.{n % 250}" for n in range(500)], random.uniform(12 * HOUR, 20 * HOUR, 500)
    ports = np.where(random.random(500) < 0.5, 6881, random.integers(10_000, 65_000, 500))
    sizes, seconds = random.lognormal(16, 2, (2, 80)), random.uniform(60, 3000, 80)
    return merged(
        connections("gone", times[80:], HOSTS[3], peers[80:], ports[80:], 60, 0, 0),
        connections("piece", times[:80], HOSTS[3], peers[:80], ports[:80], *sizes, seconds),
    )


def stun_probes(random, hosts=HOSTS[20:23]):
    """A few hosts ask six servers for their public address."""
    asking = {"port": 3478, "sent": 68, "received": 72, "transport": "udp"}
    return merged(
        *(
            beacon(
                host, f"192.0.2.{100 + n}", 24, 0.12, seed=random.integers(1 << 30), name=f"stun{host}-{n}", **asking
            )
            for host in hosts
            for n in range(6)
        )
    )


def mesh_vpn(random):
    """Those hosts also keep a tunnel each to two peers of their own."""
    peers, hosts = [f"198.51.100.{200 + n}" for n in range(6)], HOSTS[20:23] * 2
    tunnels = datagrams("mesh", random.uniform(0, 60, 6), hosts, peers, 41641, DAY - 100, (0.5, 150), (0.5, 150))
    return merged(stun_probes(random), tunnels)


def blocked_cameras(random, count=8):
    dropped = {"port": 8883, "sent": 60, "received": 0}
    return merged(
        *(
            beacon(f"10.3.0.{n}", "192.0.2.40", 30, 0.1, start=random.uniform(0, 30), name=f"camera{n}", **dropped)
            for n in range(count)
        )
    )


def update_peers(random, start=0.0):
    """Ten hosts each ask sixty others for pieces of an update, and the firewalls drop it."""
    peers = [f"10.2.0.{n}" for n in range(60)]
    return merged(
        *(
            connections(f"peer{host}", start + random.uniform(HOUR, 9 * HOUR, 60), host, peers, 7680, 52, 0, 0)
            for host in HOSTS[:10]
        )
    )


FIVE = (calls, cloud_sync, bittorrent, mesh_vpn, blocked_cameras)

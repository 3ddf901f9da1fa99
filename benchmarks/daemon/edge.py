"""What a sensor at the edge sends, against what it reads."""

from collections.abc import Iterator

from benchmarks.daemon.bench import Bench

CONNECTIONS = 20_000


def edge(bench: Bench) -> Iterator[tuple[str, str]]:
    pipeline = bench.backlog(CONNECTIONS, 0.035)
    for sensor in pipeline.sensors:
        with bench.daemon(pipeline, "--role", "sensor", sensor) as daemon:
            daemon.reaches("records_total", CONNECTIONS)
    evidence = [f"{pipeline.topic('evidence')}.{sensor}" for sensor in pipeline.sensors]
    for what, topics in (("Records", pipeline.streams.values()), ("Evidence from the edge", evidence)):
        payload = sum(len(m.key or b"") + len(m.value) for topic in topics for m in bench.broker.messages(topic))
        stored = sum(
            log.stat().st_size
            for topic in topics
            for log in (bench.broker.folder / "data" / f"{topic}-0").glob("*.log")
        )
        yield (
            f"{what}, for each connection",
            f"{payload / CONNECTIONS:.0f} bytes of messages, {stored / CONNECTIONS:.0f} as compressed for the wire",
        )

"""Tell, from sampled packets, whether a host answers.

A sampled packet's reply is seldom sampled too, so one connection says nothing. All of a host's samples together do.
"""

from collections import Counter

from hullwatch.features.one_way import ACK, RST, SYN, Direction, OneWay

PERIOD_SECONDS, KEPT_PERIODS = 60, 60
MIN_SAMPLES = 20
"""In a period. With fewer, that none is an answer may be chance."""
MIN_SAMPLES_PER_ANSWER = 10


class SampleBalance:
    def __init__(self) -> None:
        self._periods: dict[float, tuple[Counter[tuple[str, int]], Counter[tuple[str, int]]]] = {}
        """How many samples each host received, and how many it sent, by transport."""

    def add(self, sample: OneWay) -> None:
        if (period := sample.end // PERIOD_SECONDS) not in self._periods:
            self._periods[period] = Counter(), Counter()
            if len(self._periods) > KEPT_PERIODS:
                del self._periods[next(iter(self._periods))]
        received, sent = self._periods[period]
        received[sample.transport, sample.receiver[0]] += sample.samples
        if not _is_handshake(sample.flags):  # A flooded server still sends these.
            sent[sample.transport, sample.sender[0]] += sample.samples

    def is_unanswered(self, lone: Direction) -> bool:
        """A packet with an ACK has been answered before."""
        if lone.flags & ACK or (period := lone.latest.end // PERIOD_SECONDS) not in self._periods:
            return False
        received, sent = (counts[lone.first.transport, lone.first.receiver[0]] for counts in self._periods[period])
        return received >= max(MIN_SAMPLES, MIN_SAMPLES_PER_ANSWER * sent)


def _is_handshake(flags: int) -> bool:
    return flags in (SYN | ACK, RST, RST | ACK)

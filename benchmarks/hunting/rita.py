"""The peer: RITA 5's beacon score as its authors describe it, without the modifiers for rare and new destinations."""

import numpy as np

LOW = 0.7
LEAST_CONNECTIONS = 4
LEAST_HOURS, STEADY_HOURS = 6, 12


def beacons(flows):
    """Each pair of addresses that crosses the home network's edge and reaches `LOW`, with its score, best first."""
    flows = flows.take(flows.direction.equals("outbound") | flows.direction.equals("inbound"))
    flows = flows.take(~(flows.destination_ip.within("224.0.0.0/3") | flows.destination_ip.within("ff00::/8")))
    ends = np.column_stack([flows.source_ip.keys, flows.destination_ip.keys])
    _, first, pairs = np.unique(ends, axis=0, return_index=True, return_inverse=True)
    order, span = np.argsort(pairs, kind="stable"), (flows.start.min(), flows.start.max())
    scored = []
    for row, rows in zip(first, np.split(order, np.flatnonzero(np.diff(pairs[order])) + 1), strict=True):
        seconds = np.unique(flows.start[rows].astype(int))
        if len(seconds) >= LEAST_CONNECTIONS and (found := score(seconds, flows.source_bytes[rows], span)) >= LOW:
            scored.append((found, *flows.source_ip[[row]].tolist(), *flows.destination_ip[[row]].tolist()))
    return sorted(scored, reverse=True)


def score(seconds, sizes, span):
    bins, _ = np.histogram(seconds, 24, span)
    evenness = max(1 - bins.std() / bins.mean(), 0)
    longest_run = max(map(len, "".join("x" if count else " " for count in bins).split()))
    coverage = max((seconds[-1] - seconds[0]) / (span[1] - span[0]), min(longest_run / STEADY_HOURS, 1))
    coverage *= np.count_nonzero(bins) >= LEAST_HOURS
    return float(np.mean([_regularity(np.diff(seconds)), _regularity(np.nan_to_num(sizes)), evenness, coverage]))


def _regularity(values):
    lower, median, upper = np.quantile(values, (0.25, 0.5, 0.75))
    skew = (lower + upper - 2 * median) / (upper - lower) if lower < median < upper else 0
    spread = np.median(np.abs(values - median)) / median if median else 0
    return (1 - abs(skew) + max(1 - spread, 0)) / 2

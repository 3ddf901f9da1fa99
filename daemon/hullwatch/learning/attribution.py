"""Which unlabelled connections are more of a labelled attack, and which are ordinary traffic that resembles it."""

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.data.flows import Flows
from hullwatch.data.label import SEVERAL
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.model.encoder import Encoder
from hullwatch.model.geometry import NEAR, RELATED, distances, evenly, nearest

MOST_LABELS = 5000
NTP_PORT = 123
GROUP_ADDRESSES = ("224.0.0.0/4", "255.255.255.255/32", "ff00::/8")
REPETITION = (
    "gap_regularity",
    "same_size_rate",
    "destination_unanswered_rate",
    "source_unanswered_rate",
    "source_refused_rate",
)
"""The traffic windows' shares that are high for automated traffic, whatever the format."""
MOSTLY = 0.7
"""The share of some connections that must have a trait for it to describe them all."""
SIZE_TOLERANCE = 0.15
MIX = np.uint64(0x9E3779B97F4A7C15)


def attributed(encoder: Encoder, batch: Batch, X: Floats, labels: Examples) -> Bools:
    """The rows that belong to a labelled attack, so that a few labels can take a whole attack out of the baseline.

    They are machine-like, and either on a labelled channel, or look-alikes that share a label's target or come from
    a source whose labels have several targets. People's traffic is never among them, however alike it looks,
    and neither is time keeping or discovery, which is always machine-like.
    """
    attacks, normal = (
        labels.batch.take(rows[evenly(len(rows), MOST_LABELS)])
        for rows in (np.flatnonzero(labels.is_attack), np.flatnonzero(~labels.is_attack))
    )
    if not (len(attacks) and len(batch)):
        return np.zeros(len(batch), bool)
    flows, known = batch.flows, attacks.flows
    gaps = nearest(X, encoder(attacks))[1]
    from_scanner = np.isin(flows.source_ip.keys, _scanning_sources(known))
    on_target = flows.destination_ip.known & np.isin(service_keys(flows), _several(service_keys(known)))
    on_channel = on_target & np.isin(channel_keys(flows), channel_keys(known))
    alike = gaps < np.select([on_target, from_scanner | ~known.source_ip.known.any()], [RELATED, NEAR])
    claimed = (on_channel | alike) & _machine_like(encoder, batch)
    # A scan's probes differ in their ports, and in how they fail.
    claimed |= from_scanner & _failed(flows) & (gaps < RELATED)
    claimed &= ~np.any([flows.destination_port == NTP_PORT, *map(flows.destination_ip.within, GROUP_ADDRESSES)], axis=0)
    claimed[claimed] = gaps[claimed] < nearest(X[claimed], encoder(normal))[1]
    return np.asarray(claimed)


def unexplained(encoder: Encoder, batch: Batch, X: Floats, labels: Examples) -> Bools:
    """The rows that new labels must not turn into alerts.

    Labels that are about no one thing explain nothing, and a behaviour's connections are alerts already.
    """
    trusted = labels.take(~labels.new | coherent(encoder, labels))
    return ~attributed(encoder, batch, X, trusted) & ~(batch.flows.risk >= ALERT_RISK)


def coherent(encoder: Encoder, labels: Examples) -> Bools:
    """The new labels whose class is one thing: most look alike, share a target, or fail on one each."""
    found = labels.new & ~labels.is_attack
    for name in set(labels.classes[labels.new & labels.is_attack]):
        rows = np.flatnonzero(labels.new & (labels.classes == name))
        some = labels.batch.take(rows[evenly(len(rows), 500)])
        alike = (distances(X := encoder(some), X) < 2 * NEAR).mean(axis=1).max()
        targets = np.unique(some.flows.destination_ip.keys[some.flows.destination_ip.known], return_counts=True)[1]
        probes = len(np.unique(service_keys(some.flows)[_failed(some.flows)])) / len(some)
        found[rows] = max(alike, probes, targets.max(initial=0) / len(some)) >= MOSTLY
    return found


def service_keys(flows: Flows) -> Ints:
    """A number for each destination and port."""
    return np.asarray(flows.destination_ip.keys * MIX + np.nan_to_num(flows.destination_port).astype(np.uint64))


def channel_keys(flows: Flows) -> Ints:
    """A number for each source, destination and port."""
    return service_keys(flows).astype(np.uint64) * MIX + flows.source_ip.keys


def _scanning_sources(known: Flows) -> Ints:
    """The sources whose labels have several targets, as a scanner's do, or do not say their target."""
    _, rows = np.unique(channel_keys(known), return_index=True)
    sources = known.source_ip.keys
    return np.append(_several(sources[rows]), _several(sources[~known.destination_ip.known]))


def _several(keys: Ints) -> Ints:
    values, counts = np.unique(keys, return_counts=True)
    return np.asarray(values[counts >= SEVERAL])


def _failed(flows: Flows) -> Bools:
    return np.asarray((flows.destination_packets == 0) | (flows.refused == 1))


def _machine_like(encoder: Encoder, batch: Batch) -> Bools:
    """The row's channel, or all that goes to its destination's port, repeats itself or has one size each way."""
    if not len(columns := np.flatnonzero(np.isin(encoder.names, REPETITION))):
        return np.ones(len(batch), bool)
    flows, found = batch.flows, np.zeros(len(batch), bool)
    repeats = np.nan_to_num(batch.numbers[:, columns]).max(axis=1)
    for keys, repeating in ((channel_keys(flows), MOSTLY), (service_keys(flows), 0.5)):
        _, groups, rows = np.unique(keys, return_inverse=True, return_counts=True)
        usual = _near_median(flows.source_bytes, groups, rows) & _near_median(flows.destination_bytes, groups, rows)
        found |= (np.bincount(groups, repeats) >= repeating * rows)[groups]
        found |= ((np.bincount(groups, usual) >= MOSTLY * rows) & (rows >= SEVERAL))[groups]
    return found


def _near_median(sizes: Floats, groups: Ints, rows: Ints) -> Bools:
    sizes = np.log1p(np.nan_to_num(sizes))
    medians = sizes[np.lexsort((sizes, groups))][np.cumsum(rows) - (rows + 1) // 2]
    return np.asarray(np.abs(sizes - medians[groups]) < SIZE_TOLERANCE)

"""Which unlabelled connections are more of a labelled attack, and which are ordinary traffic that resembles it."""

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.data.keys import Keys, mix
from hullwatch.data.label import SEVERAL
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.detectors.channels import BY_ADDRESS, NTP_PORT
from hullwatch.model.encoder import Encoder
from hullwatch.model.geometry import NEAR, RELATED, distances, evenly, nearest
from hullwatch.profiles.columns import Columns

MOST_LABELS = 5000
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
    rows, known, addressed = Columns(batch.flows), Columns(attacks.flows), batch.flows.destination_ip.known
    from_scanner = np.isin(rows.source, _scanning_sources(known))
    on_target = addressed & np.isin(service_keys(rows), _several(service_keys(known)))
    on_channel = on_target & np.isin(channel_keys(rows), channel_keys(known))
    machine_like, probes = _machine_like(encoder, batch, rows), from_scanner & ~rows.answered
    may_be = (machine_like | probes) & (rows.port != NTP_PORT)
    may_be &= rows.unicast | ~(addressed & batch.flows.source_ip.known)
    gaps = np.full(len(batch), np.inf)
    gaps[may_be] = nearest(X[may_be], encoder(attacks))[1]
    alike = gaps < np.select([on_target, from_scanner | ~attacks.flows.source_ip.known.any()], [RELATED, NEAR])
    # A scan's probes differ in their ports, and in how they fail.
    claimed = may_be & ((on_channel | alike) & machine_like | probes & (gaps < RELATED))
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
        columns = Columns(some.flows)
        targets = np.unique(columns.destination[some.flows.destination_ip.known], return_counts=True)[1]
        probes = len(np.unique(service_keys(columns)[~columns.answered])) / len(some)
        found[rows] = max(alike, probes, targets.max(initial=0) / len(some)) >= MOSTLY
    return found


def service_keys(columns: Columns) -> Keys:
    return mix(columns.destination, columns.port)


def channel_keys(columns: Columns) -> Keys:
    """The detectors' channels, by address, since a name may be known for only some of a channel's connections."""
    return BY_ADDRESS.keys(columns)[1]


def _scanning_sources(known: Columns) -> Keys:
    """The sources whose labels have several targets, as a scanner's do, or do not say their target."""
    _, rows = np.unique(mix(known.source, service_keys(known)), return_index=True)
    return np.append(_several(known.source[rows]), _several(known.source[~known.flows.destination_ip.known]))


def _several(keys: Keys) -> Keys:
    values, counts = np.unique(keys, return_counts=True)
    return np.asarray(values[counts >= SEVERAL])


def _machine_like(encoder: Encoder, batch: Batch, columns: Columns) -> Bools:
    """The row's channel, or all that goes to its destination's port, repeats itself or has one size each way."""
    if not len(features := np.flatnonzero(np.isin(encoder.names, REPETITION))):
        return np.ones(len(batch), bool)
    found = np.zeros(len(batch), bool)
    repeats = np.nan_to_num(batch.numbers[:, features]).max(axis=1)
    for keys, repeating in ((channel_keys(columns), MOSTLY), (service_keys(columns), 0.5)):
        _, groups, rows = np.unique(keys, return_inverse=True, return_counts=True)
        usual = _near_median(columns.sent, groups, rows) & _near_median(columns.received, groups, rows)
        found |= (np.bincount(groups, repeats) >= repeating * rows)[groups]
        found |= ((np.bincount(groups, usual) >= MOSTLY * rows) & (rows >= SEVERAL))[groups]
    return found


def _near_median(sizes: Floats, groups: Ints, rows: Ints) -> Bools:
    sizes = np.log1p(sizes)
    medians = sizes[np.lexsort((sizes, groups))][np.cumsum(rows) - (rows + 1) // 2]
    return np.asarray(np.abs(sizes - medians[groups]) < SIZE_TOLERANCE)

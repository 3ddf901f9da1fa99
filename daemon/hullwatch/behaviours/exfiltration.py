"""Exfiltration: a home host sends much to one outside destination, and gets little back."""

import numpy as np

from hullwatch.behaviours.fading import HOST_MEMORY_SECONDS
from hullwatch.behaviours.subjects import HEADER_BYTES
from hullwatch.behaviours.traffic import Profiled, Traffic
from hullwatch.behaviours.weights import NO_EVIDENCE, SLOPE_ABOVE, log_ratio
from hullwatch.data.arrays import Floats

BYTES_THRESHOLD = 50e6
RECEIVED_WEIGHT = 4
"""A download or a call sends much too. Each byte that comes back cancels so many that went out."""


def exfiltration_evidence(traffic: Traffic, channels: Profiled) -> tuple[Floats, Floats]:
    """The evidence, and the bytes that it rests on."""
    rows, flows = channels.at.rows, traffic.flows
    download = (traffic.received[rows] - HEADER_BYTES * np.fmax(flows.destination_packets[rows], 0)).clip(min=0)
    surplus = traffic.upload[rows] - RECEIVED_WEIGHT * download
    total = channels.fading("upload", traffic.ends, surplus * traffic.counted[rows], HOST_MEMORY_SECONDS, least=-np.inf)
    # An upload that is still going on is judged by its totals so far, which its last record will bring again.
    total = total + surplus * (flows.ongoing[rows] == 1)
    return np.where(traffic.outbound[rows], SLOPE_ABOVE * log_ratio(total, BYTES_THRESHOLD), NO_EVIDENCE), total

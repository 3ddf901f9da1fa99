"""What a site has learned of its addresses: which the sensor marks as local, and which are proxies."""

import numpy as np

from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows
from hullwatch.data.keys import Keys, mix
from hullwatch.profiles.home import DIRECTIONS, at_home, directions_by
from hullwatch.profiles.memory import Memory

CAPACITY = 1 << 17


def direction_at(memory: Memory, flows: Flows, home: tuple[str, ...], proxied: Floats | None = None) -> Categorical:
    """A named connection to a proxy is outbound. `proxied` marks the requests that show a proxy.

    Only conn records carry the sensor's marks, so where those differ from the private ranges they are remembered.
    """
    ends = flows.source_ip, flows.destination_ip
    inside = [at_home(addresses, home) for addresses in ends]
    codes = directions_by(flows, home, *inside).codes
    if not home:
        marked = (flows.source_local == 1) | (flows.destination_local == 1)
        for addresses, is_private, bit in zip(ends, inside, (2, 1), strict=True):
            if marked.any():
                _add(memory, "marked otherwise", addresses.keys, marked & (is_private != ((codes - 1) & bit != 0)))
            elif "marked otherwise" in memory.tables:
                codes = np.where(
                    (codes > 0) & memory.knows("marked otherwise", mix(addresses.keys)), ((codes - 1) ^ bit) + 1, codes
                )
    internal = codes == DIRECTIONS.index("internal")
    if proxied is not None or "proxies" in memory.tables:
        services = mix(flows.destination_ip.keys, np.nan_to_num(flows.destination_port))
        if proxied is not None:
            _add(memory, "proxies", services, internal & (proxied == 1))
        through = internal & flows.domain.known & memory.knows("proxies", mix(services))
        codes = np.where(through, DIRECTIONS.index("outbound"), codes)
    return Categorical(codes.astype(np.int32), DIRECTIONS)


def _add(memory: Memory, name: str, keys: Keys, taken: Bools) -> None:
    if taken.any():
        memory.table(name, CAPACITY).locate(mix(keys), np.zeros(len(keys)), taken)

"""What a site has learned of its addresses: which the sensor marks as local, and which are proxies."""

import numpy as np

from hullwatch.data.arrays import Bools
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows
from hullwatch.data.keys import mix
from hullwatch.profiles.home import DIRECTIONS, at_home, directions_by
from hullwatch.profiles.memory import Memory

MARKED, PROXIES, CAPACITY = "marked otherwise", "proxies", 1 << 17


def direction_at(memory: Memory, flows: Flows, home: tuple[str, ...], proxied: Bools) -> Categorical:
    """A named connection to a proxy is outbound. `proxied` marks the requests that show a proxy.

    Only conn records carry the sensor's marks, so where those differ from the private ranges they are remembered.
    """
    ends, hours = (flows.source_ip, flows.destination_ip), np.zeros(len(flows))
    inside = [at_home(addresses, home) for addresses in ends]
    codes = directions_by(flows, home, *inside).codes
    if not home:
        marked = (flows.source_local == 1) | (flows.destination_local == 1)
        # Each record's two ends stand side by side, since an address may be learned at one and asked for at the other.
        differ = np.column_stack(
            [marked & (each != ((codes - 1) & bit != 0)) for each, bit in zip(inside, (2, 1), strict=True)]
        )
        if differ.any() or (MARKED in memory.tables and not marked.all()):
            keys = mix(np.column_stack([each.keys for each in ends]).ravel())
            known = memory.came(MARKED, CAPACITY, differ.ravel(), keys, keys, hours.repeat(2))
            codes = np.where((codes > 0) & ~marked, ((codes - 1) ^ (2 * known[::2] + known[1::2])) + 1, codes)
    internal = codes == DIRECTIONS.index("internal")
    if (proxied := proxied & internal).any() or PROXIES in memory.tables:
        keys = mix(mix(flows.destination_ip.keys, np.nan_to_num(flows.destination_port)))
        through = internal & flows.domain.known & memory.came(PROXIES, CAPACITY, proxied, keys, keys, hours)
        codes = np.where(through, DIRECTIONS.index("outbound"), codes)
    return Categorical(codes.astype(np.int32), DIRECTIONS)

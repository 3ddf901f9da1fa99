"""The `network` section of a pipeline file: what the user knows of the addresses and names in the records."""

from ipaddress import ip_network

from msgspec import Struct


class NetworkSettings(Struct, frozen=True, forbid_unknown_fields=True):
    home: tuple[str, ...] = ()
    """Addresses and networks. Unless set: what the sensor marks as local, and else the private ranges."""
    threat_lists: tuple[str, ...] = ()
    """Files of addresses, networks, names and URLs."""

    def __post_init__(self) -> None:
        for network in self.home:
            ip_network(network, strict=False)

"""Which device held a home address when, from DHCP, logins and link-layer addresses.

Profiles are keyed by a device's id. That is the address at which it was first known, so what the address did before
any lease was seen stays its history. A later holder of that address has its MAC, or else its name, as its id.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.categorical import Categorical, renumbered
from hullwatch.data.events import Leases, Logins
from hullwatch.data.flows import Flows
from hullwatch.data.keys import Keys, mix, text_key, text_keys
from hullwatch.profiles.memory import Memory

ADDRESSES, DEVICES, CAPACITY = "address holders", "devices", 1 << 16
MAX_HOLDERS = 4
"""Of each address. Records come late, and a connection is the device's that held the address when it began."""
HOLDER = np.dtype([("since", "f8"), ("seen", "f8"), ("id", "S64"), ("mac", "S17"), ("name", "S63"), ("leased", "?")])
HOLDERS = np.dtype([("holders", HOLDER, MAX_HOLDERS)])
"""The latest first."""
DEVICE = np.dtype(
    [("id", "S64"), ("name", "S63"), ("ipv4", "u8"), ("seen", "f8"), ("day", "i4"), ("gained", "u2"), ("router", "?")]
)
MAC, NAME = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}"), re.compile(r"[a-z0-9][a-z0-9_.' -]{0,62}")
QUIET_SECONDS = 3600
"""An address passes to another name only after so long without the first, since a gateway logs in for many."""
MOVE_SECONDS, MAX_DAILY_ADDRESSES = 120, 6
"""A MAC is a router's if it sends from another's lease, from two IPv4 addresses by turns or within so long, or from
more new addresses than this in a day."""


class Address(NamedTuple):
    """An address, for the steps that take one at a time."""

    text: str
    key: Keys
    """That of its holders, in an array of one."""
    ipv4: int
    """Its own key, or zero if it is no IPv4 address."""


class Devices:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def observe_leases(self, leases: Leases) -> None:
        leases = leases.take(leases.mac.apply(lambda mac: bool(MAC.fullmatch(mac)), bool) & (leases.time > 0))
        addresses, is_ipv4 = leases.assigned_ip, leases.assigned_ip.is_ipv4
        devices = self._records(DEVICES, "device", DEVICE, text_keys(leases.mac), leases.time)
        held = self._records(ADDRESSES, "holders", HOLDERS, mix(addresses.keys[is_ipv4]), leases.time[is_ipv4])
        columns = leases.time.tolist(), leases.mac.tolist(), leases.host_name.apply(_checked), _each(addresses)
        for time, mac, name, address, device in zip(*columns, devices, strict=True):
            device["name"] = name or device["name"]
            if address.ipv4:
                self._hold(address, next(held)["holders"], time, device, mac, leased=True)

    def observe_logins(self, logins: Logins, at_home: Bools) -> None:
        """Kerberos proves a computer's name. NTLM only claims one, which may be relayed, so it moves no profile."""
        named = at_home & logins.host_name.known & (logins.success != 0) & (logins.time > 0)
        proven = logins.protocol.equals("kerberos") & (logins.success == 1)
        rows = _firsts(named, logins.source_ip.keys, logins.host_name.codes, proven, logins.time // 600)
        for row, address in zip(rows, _each(logins.source_ip[rows]), strict=True):
            if not (name := _checked(logins.host_name.values[logins.host_name.codes[row]])):
                continue
            time = logins.time[row]
            holder = (holders := self._holders(address.key, time))[0]
            contested = holder["name"] not in (b"", name) and time - holder["seen"] < QUIET_SECONDS
            if proven[row] and not holder["mac"] and not contested:
                device = self._device(name.decode(), time)
                device["name"] = name
                self._hold(address, holders, time, device, "", leased=False)
            elif not holder["name"]:
                holder["id"], holder["name"] = holder["id"] or address.text, name

    def identify(self, flows: Flows, starts: Floats) -> Flows:
        """Learn from the sensor's link-layer addresses, and fill in each home source's device."""
        at_home = flows.direction.equals("outbound") | flows.direction.equals("internal")
        if flows.source_mac.known.any():
            self._observe_frames(flows, starts, at_home)
            flows = replace(flows, source_mac=Categorical.full(len(flows)))
        if (table := self._memory.tables.get(ADDRESSES)) is None:
            return flows
        slots, holders = table.find(mix(flows.source_ip.keys)) * at_home, table.part("holders", HOLDERS)["holders"]
        ages = sum(holders["since"][:, age][slots] > starts for age in range(MAX_HOLDERS - 1))
        places, codes = renumbered(slots * MAX_HOLDERS + ages)
        found = holders[places // MAX_HOLDERS, places % MAX_HOLDERS]
        device, mac, name = (Categorical.of(found[field].astype(str))[codes] for field in ("id", "mac", "name"))
        if (routed := self._are_routers(mac) & ~found["leased"][codes]).any():
            device, mac = device.where(~routed), mac.where(~routed)
        return replace(flows, device=device, source_mac=mac, source_domain=name)

    def holder_of(self, address: str) -> str:
        """The MAC, or else the id, of the device that has it now, if the logs have told."""
        flows = Flows.of(1, {"source_ip": [address], "direction": ["outbound"]})
        flows = self.identify(flows, np.array([np.inf]))
        return str(flows.source_mac.tolist()[0] or flows.device.tolist()[0])

    def _observe_frames(self, flows: Flows, starts: Floats, at_home: Bools) -> None:
        """Behind a router, every frame has the router's address."""
        macs, sources = flows.source_mac, flows.source_ip
        own = at_home & macs.apply(lambda mac: bool(MAC.fullmatch(mac)), bool) & ~self._are_routers(macs)
        own &= sources.is_ip & ~sources.within("0.0.0.0/8") & ~sources.within("169.254.0.0/16")
        own &= ~sources.within("fe80::/10")
        addresses, devices = self._memory.table(ADDRESSES, CAPACITY), self._memory.table(DEVICES, CAPACITY)
        held_by = addresses.part("holders", HOLDERS)["holders"]["mac"][addresses.find(mix(sources.keys)), 0]
        # Most devices are where they were, and need no more than their time.
        known, slots = devices.part("device", DEVICE), devices.find(text_keys(macs))
        changed = held_by != macs.apply(lambda mac: mac.encode()[:17], "S17")
        changed |= sources.is_ipv4 & (known["ipv4"][slots] != sources.keys)
        moved = np.isin(macs.codes, macs.codes[own & changed])
        stayed = own & ~moved & sources.is_ipv4
        np.maximum.at(known["seen"], slots[stayed], starts[stayed])
        rows = _firsts(own & moved, sources.keys, macs.codes, starts // MOVE_SECONDS)
        for mac, address, time in zip(macs[rows].tolist(), _each(sources[rows]), starts[rows], strict=True):
            if (device := self._device(mac, time))["router"]:
                continue
            holders = self._holders(address.key, time)
            if time < holders[0]["since"]:
                continue
            if holders[0]["leased"] and holders[0]["mac"] != mac.encode():
                device["router"] = True
                continue
            if holders[0]["mac"] != mac.encode():
                gained = 1 + device["gained"] * (device["day"] == time // 86_400)
                device["day"], device["gained"] = time // 86_400, gained
                at_once = address.ipv4 and device["ipv4"] and abs(time - device["seen"]) < MOVE_SECONDS
                device["router"] = at_once or gained > MAX_DAILY_ADDRESSES
            elif address.ipv4 and device["ipv4"] != address.ipv4 and not holders[0]["leased"]:
                device["router"] = time > device["seen"]
            self._hold(address, holders, time, device, mac, leased=holders[0]["leased"])

    def _hold(self, address: Address, holders: Any, time: float, device: Any, mac: str, *, leased: bool) -> None:
        latest, text = holders[0], address.text
        if time < latest["since"]:
            return
        if not latest["leased"] and self._are_routers(Categorical.of([latest["mac"].decode()]))[0]:
            holders[:] = np.zeros_like(holders)
        if not device["id"] and not latest["id"]:
            device["id"] = text
        elif not device["id"]:
            had_only_a_name = not latest["mac"] and latest["name"] and device["name"] in (b"", latest["name"])
            device["id"] = latest["id"] if had_only_a_name else mac or device["name"]
        if latest["id"] != device["id"]:
            is_first = not latest["id"] and device["id"] == text.encode()
            _push(holders, 0 if is_first else time, device["id"])
        latest["seen"], latest["mac"], latest["leased"] = time, mac, leased
        latest["name"] = device["name"] or latest["name"]
        if address.ipv4 and time >= device["seen"]:
            if leased and device["ipv4"] not in (0, address.ipv4):
                self._vacate(device, time)
            device["ipv4"], device["seen"] = address.ipv4, time

    def _vacate(self, device: Any, time: float) -> None:
        """Whoever uses the device's last address from now on is another."""
        holders = self._holders(mix(np.array([device["ipv4"]])), time)
        if holders[0]["id"] == device["id"] and holders[0]["leased"]:
            _push(holders, time, f"unknown-{mix(np.array([device['ipv4']]), np.array([time]))[0]:x}".encode())

    def _holders(self, key: Keys, time: float) -> Any:
        return next(self._records(ADDRESSES, "holders", HOLDERS, key, np.array([time])))["holders"]

    def _device(self, mac_or_name: str, time: float) -> Any:
        key = np.array([text_key(mac_or_name)], np.uint64)
        return next(self._records(DEVICES, "device", DEVICE, key, np.array([time])))

    def _records(self, name: str, part: str, dtype: np.dtype[Any], keys: Keys, times: Floats) -> Iterator[Any]:
        """Each key's in turn. A new one is blanked only when its turn comes."""
        if len(keys):
            table = self._memory.table(name, CAPACITY)
            at, records = table.locate(keys, times / 3600, np.ones(len(keys), bool)), table.part(part, dtype)
            for slot, is_fresh in zip(at.slots.tolist(), at.fresh.tolist(), strict=True):
                if is_fresh:
                    records[slot] = records[0]
                yield records[slot]

    def _are_routers(self, macs: Categorical) -> Bools:
        if (table := self._memory.tables.get(DEVICES)) is None:
            return np.zeros(len(macs), bool)
        return np.asarray(table.part("device", DEVICE)["router"][table.find(text_keys(macs))])


def _each(addresses: Addresses) -> list[Address]:
    keys = addresses.keys
    return list(map(Address, addresses.tolist(), mix(keys)[:, None], (keys * addresses.is_ipv4).tolist()))


def _push(holders: Any, since: float, id_: bytes) -> None:
    holders[1:] = holders[:-1].copy()
    holders[0] = since, since, id_, b"", b"", False


def _checked(name: str) -> bytes:
    """A device chooses its own name, so anything but a plain one is left out."""
    return name.encode() if NAME.fullmatch(name) else b""


def _firsts(taken: Bools, *key: Any) -> Ints:
    """The first row with each key, in their order."""
    rows = np.flatnonzero(taken)
    return np.asarray(rows[np.sort(np.unique(mix(*(column[rows] for column in key)), return_index=True)[1])])

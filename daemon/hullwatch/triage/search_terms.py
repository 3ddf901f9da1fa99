"""From what people paste to an address, a name, a port or an id."""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Literal

EDGES = " \t\"'`,;<>()“”‘’\u200b"  # noqa: RUF001
DEFANGED = re.compile(r"\[([.:/]|://)\]|[\[({](?:\.|dot)[\])}]", re.IGNORECASE)
COMMUNITY_ID = re.compile(r"1:[A-Za-z0-9+/]{27}=")
MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}")
NAME = re.compile(r"([\w-]+\.)+[^\W\d_][\w-]*")


@dataclass(frozen=True)
class Term:
    kind: Literal["address", "name", "below", "port", "mac", "community_id", "word"]
    """`below` stands for the names below one. A `word` may be an id, a device's name, or part of a name."""
    text: str


def terms(pasted: str) -> list[Term]:
    """
    >>> [(each.kind, each.text) for each in terms("hxxps://Evil[.]example:8443/a?b, 192.168.99.* CHhAvVGS1DHFjwGM9")]
    [('name', 'evil.example'), ('address', '192.168.99.0/24'), ('word', 'CHhAvVGS1DHFjwGM9')]
    """
    words = DEFANGED.sub(lambda found: found[1] or ".", pasted.encode(errors="replace").decode()).split()
    return [_term(word) for word in (word.lstrip(EDGES).rstrip(f"{EDGES}.") for word in words) if word]


def _term(word: str) -> Term:
    if COMMUNITY_ID.fullmatch(word):
        return Term("community_id", word)
    if MAC.fullmatch(host := word.lower()):
        return Term("mac", host.replace("-", ":"))
    if re.fullmatch(r":?[0-9]{1,5}", word) and int(word.lstrip(":")) <= 65535:
        return Term("port", word.lstrip(":"))
    if network := _network(host):
        return Term("address", network)
    host = re.split(r"[/?#]", host.split("://", 1)[-1])[0].rpartition("@")[2]
    host = re.sub(r"^\[(.*)\](:\d+)?$|^([^:]*):\d+$", r"\1\3", host).rstrip(".")
    if network := _network(host):
        return Term("address", network)
    with suppress(UnicodeError):
        host = host if host.isascii() else host.encode("idna").decode()
    if host.startswith(("*.", ".")) and (parent := host.partition(".")[2]):
        return Term("below", parent)
    return Term("name", host) if NAME.fullmatch(host) else Term("word", word)


def _network(text: str) -> str:
    if found := re.fullmatch(
        r"([0-9]{1,3}(?:\.[0-9]{1,3}){0,2})(?:\.[*x]){1,3}|([0-9]{1,3}(?:\.[0-9]{1,3}){1,2})", text
    ):
        octets = (found[1] or found[2]).split(".")
        text = f"{'.'.join([*octets, '0', '0', '0'][:4])}/{8 * len(octets)}"
    try:
        block = ip_network(text.partition("%")[0], strict=False)
    except ValueError:
        return ""
    return str(block[0] if block.num_addresses == 1 else block)

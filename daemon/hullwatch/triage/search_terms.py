"""From what people paste to an address, a name, a port or an id."""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network, summarize_address_range
from typing import Literal
from urllib.parse import unquote

EDGES = " \t\"'`,;<>(){}“”‘’«»\u200b\ufeff"  # noqa: RUF001
DEFANGED = re.compile(r"\[([:/]|://)\]| ?[\[({](?:\.|dot)[\])}] ?|\\\.", re.IGNORECASE)
WORD = re.compile(r"[^\s,;|]*://\S*|[^\s,;|]+")
"""A URL may have commas of its own."""
HAS_CONTENT = re.compile(r"[^\W_]|::")
JSON_KEY = re.compile(r'\W*[\w.]+":')
FIELD_NAME = re.compile(r'[a-z][\w.]*(?:=|":)(?=\S)', re.IGNORECASE)
COMMUNITY_ID = re.compile(r"(?<![\w.:])1:[A-Za-z0-9+/]{27}(?![\w+/])")
MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}|[0-9a-f]{4}(\.[0-9a-f]{4}){2}")
PORT = re.compile(r"(?::|(?:tcp|udp)/)?([0-9]{1,5})(?:/tcp|/udp)?")
NAME = re.compile(r"([\w-]+\.)+[^\W\d_][\w-]*")


@dataclass(frozen=True)
class Term:
    kind: Literal["address", "range", "name", "below", "pattern", "port", "mac", "community_id", "word"]
    """`below` stands for the names below one. A `word` may be an id, a device's name, or part of a name."""
    text: str


def terms(pasted: str) -> list[Term]:
    """Among words, what has no letter or digit is left out, as an arrow is.

    >>> [(each.kind, each.text) for each in terms("hxxps://Evil[.]example:8443/a?b, 192.168.99.* CHhAvVGS1DHFjwGM9")]
    [('name', 'evil.example'), ('address', '192.168.99.0/24'), ('word', 'CHhAvVGS1DHFjwGM9')]
    """
    text = DEFANGED.sub(lambda found: found[1] or ".", pasted.encode(errors="replace").decode())
    words = [word for word in WORD.findall(text) if word.strip(f"{EDGES}.")]
    found = [_term(word) for word in words if HAS_CONTENT.search(word) and not JSON_KEY.fullmatch(word)]
    return found or [Term("word", word) for word in words]


def networks_in(span: str) -> list[str]:
    """
    >>> networks_in("10.0.0.1-10.0.0.3"), networks_in("a-b")
    (['10.0.0.1/32', '10.0.0.2/31'], [])
    """
    first, _, last = span.partition("-")
    try:
        return list(map(str, summarize_address_range(ip_address(first), ip_address(last))))
    except (TypeError, ValueError):
        return []


def _term(word: str) -> Term:
    if found := COMMUNITY_ID.search(unquote(word)):
        return Term("community_id", f"{found[0]}=")
    word = _bare(word)
    if MAC.fullmatch(text := word.lower()):
        return Term("mac", ":".join(re.findall("[0-9a-f]{2}", text)))
    if (found := PORT.fullmatch(text)) and int(found[1]) <= 65535:
        return Term("port", found[1])
    if networks_in(text):
        return Term("range", text)
    host = re.split(r"[/\\?#]", text.split("://", 1)[-1].removeprefix("\\\\"))[0].rpartition("@")[2]
    host = re.sub(r"^\[(.*)\](:\d+)?$|^([^:]*):\d+$|^((?:\d+\.){3}\d+)\.\d+$", r"\1\3\4", host).rstrip(".")
    if network := _network(text) or _network(host):
        return Term("address", network)
    with suppress(UnicodeError):
        host = host if host.isascii() else host.encode("idna").decode()
    if host.startswith(("*.", ".")) and (parent := host.partition(".")[2]) and "*" not in parent:
        return Term("below", parent)
    if "*" in host:
        return Term("pattern", host)
    if NAME.fullmatch(host):
        return Term("name", host)
    return Term("word", host if host and ("://" in word or word.startswith("\\\\")) else word)


def _bare(word: str) -> str:
    """Without the field's name and the punctuation that it had in a log or a sentence."""
    word = word.lstrip(EDGES)
    if field := FIELD_NAME.match(word):
        word = word[field.end() :]
    if not re.search(r"\[[0-9a-f]*:[^\]]*\]", word, re.IGNORECASE):  # These brackets set an address off from its port.
        word = word.lstrip(f"{EDGES}[").rstrip(f"{EDGES}].!?")
    return re.sub(r"(?<!:):$", "", word.rstrip(f"{EDGES}.!?")) or word


def _network(text: str) -> str:
    if found := re.fullmatch(
        r"([0-9]{1,3}(?:\.[0-9]{1,3}){0,2})(?:\.[*x]){1,3}|([0-9]{1,3}(?:\.[0-9]{1,3}){1,3})", text
    ):
        octets = [str(int(octet)) for octet in (found[1] or found[2]).split(".")]
        text = f"{'.'.join([*octets, '0', '0', '0'][:4])}/{8 * len(octets)}"
    elif found := re.fullmatch(r"((?:[0-9a-f]{1,4}:){1,7}):?\*", text):
        text = f"{found[1]}:/{16 * found[1].count(':')}"
    try:
        block = ip_network(re.sub(r"%[^/]*", "", text), strict=False)
    except ValueError:
        return ""
    return str(getattr(block[0], "ipv4_mapped", None) or block[0]) if block.num_addresses == 1 else str(block)

"""One spelling for what both sensors log, with nothing secret in it."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from hullwatch.data import events
from hullwatch.data.arrays import Bools
from hullwatch.data.categorical import Categorical
from hullwatch.formats.schema.rows import Rows

URL = re.compile(r"(?:[a-zA-Z][\w+.-]*://(?:[^/?#]*@)?(?P<host>[^/?#]*))?(?P<path>[^?#;]*)")
SECRETS = re.compile(r"\?\S+|(?<=://)[^/\s]*@")
"""A query string, or a URL's user and password, inside other text."""
NAME_PART = re.compile(r"(?<!\\), ?(?=[\w.]+=)")
EXECUTABLE_TYPE = re.compile(
    r"application/(?:x-(?:dosexec|ms(?:download|dos-program|i)|(?:pie-|mach-o-)?executable|sharedlib|elf)"
    r"|vnd\.microsoft\.portable-executable)|PE32|MS-DOS executable|ELF |Mach-O "
)
"""Media types, and how libmagic's descriptions start."""
EXECUTABLE_NAMES = (".exe", ".dll", ".sys", ".scr", ".cpl", ".msi")
UNKNOWN_TYPES = ("", "application/octet-stream", "data")


def first_item(items: str) -> str:
    return items.partition(",")[0]


@lru_cache(maxsize=1 << 13)
def host_name(text: str) -> str:
    """
    >>> [host_name(text) for text in ("WWW.Example.com.", "me:secret@a.example:8080", "[::1]:80", "::1")]
    ['www.example.com', 'a.example', '::1', '::1']
    """
    text = text.strip().lower().rpartition("@")[2]
    if text.startswith("["):
        return text[1:].partition("]")[0]
    return (text.partition(":")[0] if text.count(":") == 1 else text).removesuffix(".")


def distinguished_name(text: str) -> str:
    r"""Zeek and Suricata list the parts in opposite orders.

    >>> distinguished_name(r"CN=a.example,O=A\, Inc.") == distinguished_name("O=A, Inc., CN=a.example")
    True
    """
    return ", ".join(sorted(NAME_PART.split(text))).replace("\\,", ",")


def without_secrets(text: str) -> str:
    return SECRETS.sub("", text)


def are_executable(types: Categorical, names: Categorical) -> Bools:
    by_name = names.apply(lambda name: name.lower().endswith(EXECUTABLE_NAMES), bool)
    by_type = types.apply(lambda text: bool(EXECUTABLE_TYPE.match(text)), bool)
    return np.where(types.apply(UNKNOWN_TYPES.__contains__, bool), by_name, by_type)


def requests(rows: Rows) -> Rows:
    """Take the `target` of each HTTP request apart. A client gives a proxy a whole URL, or with CONNECT a host."""
    target, is_connect = rows.columns["target"], rows.columns["method"].equals("CONNECT")
    paths = target.map(lambda text: URL.match(text)["path"])  # type: ignore[index]
    hosts = target.map(lambda text: "" if text[:1] == "/" else URL.match(text)["host"] or "")  # type: ignore[index]
    host = Categorical.first_known(hosts, paths.where(is_connect), rows.columns["host"])
    return rows.with_columns(host=host, path=paths.where(~is_connect), proxied=is_connect | hosts.known)


def logins(rows: Rows, protocol: str) -> Rows:
    client = rows.columns["client"].map(lambda name: re.split("[/@]", name)[0].lower())
    computer = client.map(lambda name: name[:-1] if name.endswith("$") else "")
    host = Categorical.first_known(rows.columns.get("host_name", computer), computer)
    return rows.with_columns(protocol=Categorical.full(len(rows), protocol), client=client, host_name=host)


def _media_type(text: str) -> str:
    return first_item(text).partition(";")[0].strip().lower()


SPELLINGS: Mapping[type[events.EventTable], Mapping[str, Callable[[str], str]]] = {
    events.Lookups: {
        "query": lambda name: name.lower().removesuffix("."),
        "type": lambda name: name.replace("*", "ANY"),
    },
    events.Handshakes: {
        "server_name": host_name,
        "subject": distinguished_name,
        "issuer": distinguished_name,
        "fingerprint": lambda text: text.replace(":", "").lower(),
    },
    events.Requests: {"host": host_name, "response_type": _media_type},
    events.Transfers: {"type": _media_type, "name": lambda name: name.partition("?")[0], "protocol": str.lower},
    events.ShareActions: {"share": lambda path: path.rpartition("\\")[2].upper()},
    events.Logins: {"host_name": str.lower, "service": str.lower},
    events.SshSessions: {"client": lambda banner: re.sub(r"^SSH-[\d.]+-", "", banner)},
    events.Leases: {"mac": str.lower, "host_name": str.lower},
    events.Alerts: {"id": without_secrets, "signature": without_secrets},
}

"""What sensors log beside connections: one schema for each protocol, the same for Zeek and Suricata."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools, Floats, Ids, Ints
from hullwatch.data.categorical import Categorical


@dataclass(frozen=True, eq=False)
class EventTable:
    """The columns that every protocol has. The source is always the client, whichever way a message went.

    As in `Flows`, what a sensor does not tell is unset: NaN or the empty string. A flag is 1, 0 or NaN.
    """

    site: Categorical
    time: Floats
    """Epoch seconds."""
    link: Ids
    """Zeek's uid, which is its connection's id, or Suricata's flow_id, which is that id's part before the dash."""
    source_ip: Addresses
    source_port: Floats
    destination_ip: Addresses
    destination_port: Floats
    after: Floats
    """How many of the connections that were read with it came before it. Unset, it counts as ahead of them all."""
    number: Floats
    """With `after`: its place among the records of its stream."""

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(*(getattr(self, each.name)[rows] for each in fields(self)))

    @classmethod
    def of(cls, count: int, columns: Mapping[str, Any] | None = None) -> Self:
        """From columns by name, each of its own type or as plain text or numbers. The others are unset.

        >>> lookups = Lookups.of(2, {"query": ["a.example", "b.example"], "time": [5, 6]})
        >>> lookups.take(lookups.time > 5).query.tolist(), lookups.rcode.tolist()
        (['b.example'], ['', ''])
        """
        return cls(*(_column(each.type, count, (columns or {}).get(each.name)) for each in fields(cls)))

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        if len(filled := list(filter(None, parts))) < 2:
            return filled[0] if filled else cls.of(0)
        columns = ([getattr(part, each.name) for part in filled] for each in fields(cls))
        joined: list[Any] = [getattr(each[0], "concatenate", np.concatenate)(each) for each in columns]
        return cls(*joined)


@dataclass(frozen=True, eq=False)
class Lookups(EventTable):
    """One row for each DNS query."""

    query: Categorical
    r"""In lower case, with no final dot. A byte that cannot be printed stays as the sensor's text, such as \x00."""
    type: Categorical
    """Such as A, TXT or NULL."""
    rcode: Categorical
    """Such as NOERROR or NXDOMAIN. Unset if no answer came."""
    answers: Categorical
    """Comma-joined."""

    def addresses(self) -> tuple[Ints, Addresses]:
        """Each address among the answers, and its row.

        >>> rows, found = Lookups.of(2, {"answers": ["", "alias.example,192.0.2.1,::1"]}).addresses()
        >>> rows.tolist(), found.tolist()
        ([1, 1], ['192.0.2.1', '::1'])
        """
        answers = self.answers.compact()
        lists = [text.split(",") for text in answers.values]
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        counts, starts = sizes[answers.codes], (sizes.cumsum() - sizes)[answers.codes]
        items = np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts)
        found = Addresses.of(list(chain.from_iterable(lists)))[items]
        return np.arange(len(self)).repeat(counts)[found.is_ip], found[found.is_ip]


@dataclass(frozen=True, eq=False)
class Handshakes(EventTable):
    """TLS and QUIC. A sensor sees no certificate in TLS 1.3, in QUIC, or when a session is resumed."""

    server_name: Categorical
    """In lower case. It may be an address."""
    subject: Categorical
    """Of the server's certificate, with its parts sorted: "C=AU, CN=a.example, O=Example"."""
    issuer: Categorical
    self_signed: Floats
    fingerprint: Categorical
    """In lower-case hexadecimal. Suricata's is SHA-1, and Zeek's SHA-256."""
    ja3: Categorical
    ja4: Categorical


@dataclass(frozen=True, eq=False)
class Requests(EventTable):
    """One row for each HTTP request."""

    method: Categorical
    host: Categorical
    """In lower case, with no port. It may be an address."""
    path: Categorical
    """With no query string."""
    user_agent: Categorical
    status: Floats
    request_bytes: Floats
    """Of the body. Suricata does not log it."""
    response_bytes: Floats
    response_type: Categorical
    """A media type: from the body's first bytes in Zeek, and from the header in Suricata."""
    proxied: Floats
    """1 for CONNECT or a whole URL: the destination is then a proxy, and `host` is what was asked for."""


@dataclass(frozen=True, eq=False)
class Transfers(EventTable):
    """Files, apart from the certificates in TLS."""

    type: Categorical
    """A media type, from the first bytes."""
    name: Categorical
    size: Floats
    executable: Floats
    """By its content, or where that is not known by its name."""
    protocol: Categorical
    """Such as http or smb."""
    upload: Floats
    """1 if the client sent it, and 0 if the server did."""


@dataclass(frozen=True, eq=False)
class ShareActions(EventTable):
    """SMB."""

    share: Categorical
    """In upper case, without its server, such as ADMIN$."""
    name: Categorical
    """Of the file or the pipe."""
    action: Categorical
    """connect (to the share), open, read, write, rename or delete."""
    executable: Floats


@dataclass(frozen=True, eq=False)
class RemoteCalls(EventTable):
    """DCE RPC, over TCP or SMB, by Zeek's names."""

    interface: Categorical
    """Such as svcctl or drsuapi."""
    operation: Categorical
    """Such as CreateServiceW, or unknown-7. Unset for the bind to an interface, which only Suricata logs."""


@dataclass(frozen=True, eq=False)
class Logins(EventTable):
    """One row for each Kerberos or NTLM exchange."""

    protocol: Categorical
    """kerberos or ntlm."""
    request: Categorical
    """Kerberos's AS (a login) or TGS (a ticket for a service)."""
    client: Categorical
    """The account, in lower case and without its realm. A computer's ends with $."""
    host_name: Categorical
    """The client's, in lower case: as NTLM gives it, or from a computer's account."""
    service: Categorical
    """In lower case, such as cifs/files.example."""
    cipher: Categorical
    """Of the ticket, such as rc4-hmac."""
    success: Floats
    error: Categorical
    """Such as KDC_ERR_PREAUTH_FAILED. An ordinary login begins with KDC_ERR_PREAUTH_REQUIRED."""


@dataclass(frozen=True, eq=False)
class SshSessions(EventTable):
    success: Floats
    """Zeek infers this and the attempts from the packets' sizes. Suricata logs neither."""
    attempts: Floats
    client: Categorical
    """The client's software, such as OpenSSH_9.6."""


@dataclass(frozen=True, eq=False)
class Leases(EventTable):
    """DHCP. Suricata may give a device's name and its address in two rows with one `mac`."""

    mac: Categorical
    host_name: Categorical
    """In lower case."""
    assigned_ip: Addresses
    """The address that the device was given, or else the one that it says it has."""


@dataclass(frozen=True, eq=False)
class Alerts(EventTable):
    origin: Categorical
    """signature (Suricata's), notice or intel (Zeek's)."""
    id: Categorical
    """The signature's number, the notice's type such as SSL::Invalid_Server_Cert, or the indicator."""
    signature: Categorical
    """The signature's text, the notice's message, or where the indicator was seen."""
    category: Categorical
    """The signature's class, the notice's module such as SSL, or the indicator's type such as Intel::DOMAIN."""
    severity: Floats
    """Suricata's: 1 is the worst. Zeek gives none."""
    from_server: Floats
    """1 if the server sent what matched."""


def _count_below(rows: Ints, limits: Floats) -> Floats:
    return np.where(np.isnan(limits), np.nan, rows.searchsorted(limits))


def _column(kind: Any, count: int, given: Any) -> Any:
    if kind is Floats:
        return np.full(count, np.nan) if given is None else np.asarray(given, float)
    if kind is Ids:
        return np.zeros(count, np.dtypes.StringDType()) if given is None else np.asarray(given, np.dtypes.StringDType)
    if given is None:
        return kind.full(count)
    given = given.compact() if isinstance(given, Categorical) else given
    return given if isinstance(given, kind) else kind.of(given)


@dataclass(frozen=True, eq=False)
class Events:
    """The records that were read together. A table's rows are not sorted by time."""

    dns: Lookups = field(default=Lookups.of(0))
    tls: Handshakes = field(default=Handshakes.of(0))
    http: Requests = field(default=Requests.of(0))
    files: Transfers = field(default=Transfers.of(0))
    smb: ShareActions = field(default=ShareActions.of(0))
    rpc: RemoteCalls = field(default=RemoteCalls.of(0))
    logins: Logins = field(default=Logins.of(0))
    ssh: SshSessions = field(default=SshSessions.of(0))
    dhcp: Leases = field(default=Leases.of(0))
    alerts: Alerts = field(default=Alerts.of(0))

    def __len__(self) -> int:
        return sum(map(len, self.tables().values()))

    def tables(self) -> dict[str, EventTable]:
        return vars(self)

    def counts(self) -> Counter[str]:
        return Counter({name: len(table) for name, table in self.tables().items() if table})

    def take(self, rows_of: Callable[[EventTable], Ints | Bools]) -> Self:
        """Of each table, the rows that a function chooses."""
        return self.of([table.take(rows_of(table)) for table in self.tables().values() if table])

    def at_site(self, site: str) -> Self:
        tables = filter(None, self.tables().values())
        return self.of([replace(table, site=Categorical.full(len(table), site)) for table in tables])

    def of_site(self, site: str, connections: Ints) -> Self:
        """One site's, placed among its own connections, which are at these rows."""
        tables = (table.take(table.site.equals(site)) for table in self.tables().values() if table)
        return self.of([replace(each, after=_count_below(connections, each.after)) for each in tables])

    def behind(self, connections: int) -> Self:
        """For when so many connections are put in front of those that were read with them."""
        tables = filter(None, self.tables().values())
        return self.of([replace(table, after=table.after + connections) for table in tables])

    @classmethod
    def of(cls, tables: Sequence[EventTable]) -> Self:
        """From any number of tables of any kinds.

        >>> Events.of([Lookups.of(2), Alerts.of(1), Lookups.of(3)]).counts()
        Counter({'dns': 5, 'alerts': 1})
        """
        names = {each.type: each.name for each in fields(cls)}
        kinds: set[Any] = set(map(type, filter(None, tables)))
        return cls(**{names[kind]: kind.concatenate(each for each in tables if type(each) is kind) for kind in kinds})

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        return cls.of([table for part in parts for table in part.tables().values()])


NO_EVENTS = Events()

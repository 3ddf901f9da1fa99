"""What one detector found of one subject."""

from msgspec import Struct

LATER_USERS = "later_users"
"""The measure of a finding whose destination other hosts have called since its own last record."""
AFTERWARDS = "afterwards"
"""The measure of a finding that holds connections from before its indicator was known."""


class WeighedSign(Struct, frozen=True, array_like=True, gc=False):
    name: str
    value: float
    weight: float
    """What it added to the evidence, in nats."""
    text: str


class Finding(Struct, kw_only=True, omit_defaults=True, gc=False):
    """An address, name or port is empty where its connections have more than one."""

    id: str
    incident: str = ""
    kind: str
    subject: str
    key: int = 0
    """Its profile's key in `Subject.keys`, if it has one, by which its connections are found."""
    site: str = ""
    direction: str = ""
    source: str = ""
    device: str = ""
    """The id of the source's device, where the logs tell, with its MAC and its name below."""
    mac: str = ""
    host_name: str = ""
    destination: str = ""
    domain: str = ""
    port: int | None = None
    main_port: int | None = None
    """The one that nine in ten of its connections go to."""
    transport: str = ""
    addresses: tuple[str, ...] = ()
    """The two ends of its latest connection."""
    start: float
    end: float
    opened: float
    """The start of the connection that made it a finding."""
    raised: float | None = None
    """When it reached medium."""
    connections: int = 0
    unanswered: int = 0
    sent: int = 0
    received: int = 0
    distinct: int = 0
    """How many different values of `Subject.distinct` it has had."""
    share: int = 0
    """Where its detector's subjects overlap: the connections that are counted for this one."""
    evidence: float
    """The highest so far."""
    signs: tuple[WeighedSign, ...] = ()
    """As they were at that peak."""
    measures: dict[str, float] = {}
    """What its detector measured last, such as a beacon's `period` in seconds."""
    note: str = ""
    """The threat list's entry, or the class that the model gave."""
    certificate: str = ""
    client: str = ""
    server: str = ""
    """Of its latest connection, as `profiles/identities.py` has them."""
    site_users: dict[str, float] = {}
    """The home hosts that use its outside `address`, `name` and `certificate`."""
    role: str = ""
    """Of its home host, as `profiles/host_roles.py` has it."""
    groups: tuple[str, ...] = ()
    """What later findings must share with it to join its incident."""
    peers: int = 0
    """How many other peers of a bot its incident held before it."""
    support: float = 0.0
    """The connections that its evidence has rested on since it was opened."""
    hours: dict[int, float] = {}
    """The same by the hour since 1970, for the latest hours, if it may be a scheduled job."""
    overlaps: dict[str, float] = {}
    """How many of them each other incident holds too."""
    source_network: str = ""
    destination_network: str = ""
    """The smallest that hold the addresses of its connections since it was opened."""
    resumed: float = 0.0
    """When it last went on after a quiet spell."""

    @property
    def users(self) -> int | None:
        """The home hosts that use its destination, where its detector counts them."""
        return int(max(self.measures["users"], self.measures.get(LATER_USERS, 0))) if "users" in self.measures else None

    @property
    def host(self) -> str:
        """Stands for its latest source, whatever address that has."""
        return self.device or self.addresses[0]

    @property
    def from_home(self) -> bool:
        return self.direction in ("outbound", "internal")

    @property
    def profile(self) -> str:
        """Findings of several kinds on one profile share this, and their connections."""
        return self.id.partition("-")[0]

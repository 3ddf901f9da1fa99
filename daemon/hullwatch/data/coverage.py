"""Which of a sensor's logs arrive, and what cannot be seen without the others."""

from collections.abc import Mapping

SENSOR_FORMATS = ("zeek", "suricata")
CONNECTIONS = "connections"
SHOWN_BY = {
    CONNECTIONS: ("conn.log", "flow", "scans, floods, uploads and most beacons"),
    "dns": ("dns.log", "dns", "generated names, DNS tunnels and most destinations' names"),
    "tls": ("ssl.log", "tls", "server names and self-signed certificates"),
    "http": ("http.log", "http", "requests to bare addresses, rare user agents and what a proxy was asked for"),
    "files": ("files.log", "fileinfo", "downloads of executables"),
    "smb": ("smb_files.log", "smb", "the use of administrative shares"),
    "rpc": ("dce_rpc.log", "dcerpc", "remote services, tasks and replication"),
    "logins": ("kerberos.log", "krb5", "password spraying"),
    "ssh": ("ssh.log", "ssh", "SSH's clients and logins"),
    "dhcp": ("dhcp.log", "dhcp", "devices' names"),
    "alerts": ("notice.log", "alert", "the sensor's own alerts"),
}
"""For connections and each table of `Events`: Zeek's log, Suricata's event, and what needs them."""


def coverage(format: str, counts: Mapping[str, int]) -> list[str]:
    """Lines for the user, from the records of each kind.

    >>> coverage("zeek", dict.fromkeys(SHOWN_BY, 0) | {"dns": 1200, "dhcp": 3})[:2]
    ['Logs: dns 1,200, dhcp 3.', 'No conn.log records, which show scans, floods, uploads and most beacons.']
    """
    if format not in SENSOR_FORMATS or not any(counts.values()):
        return []
    lines = [f"Logs: {', '.join(f'{kind} {counts[kind]:,}' for kind in SHOWN_BY if counts.get(kind))}."]
    for kind, (log, event, shown) in SHOWN_BY.items():
        if not counts.get(kind):
            lines.append(f"No {f'{log} records' if format == 'zeek' else f'{event} events'}, which show {shown}.")
    return lines

"""A day of a large site, made by merging copies of real captures. Each copy has home addresses of its own."""

import gzip
from functools import cache, partial
from ipaddress import ip_address
from itertools import cycle

import msgspec
import numpy as np
import pandas as pd

from benchmarks import DATA
from tests.formats.samples import CONN, zeek_header

CAPTURES = ("comfoo", "zetaswitch", "sme-ubuntu", "sme-windows", "ctu-botnet-4")
ENDS = ("id.orig_h", "id.resp_h")
MIDNIGHT, DAY = 1_700_006_400, 86_400


def site_log(count, captures=CAPTURES):
    """`count` connections, in the order of their ends."""
    log = pd.concat([copy for *_, copy in _copies(count, captures)], ignore_index=True)
    return log.iloc[np.argsort(_ends(log), kind="stable")]


def all_logs(count):
    """The same connections as JSON lines, among the DNS, HTTP and TLS records of their hosts and hours.

    Each line comes with whether it is a connection.
    """
    log, others = site_log(count), {name: _other_records(name) for name in CAPTURES}
    timed = [(end, line, True) for end, line in zip(_ends(log), json_lines(log), strict=True)]
    for name, number, shift, copy in _copies(count, CAPTURES):
        last, moved = copy["ts"].max(), cache(partial(_moved, number=number))
        for record in others[name]:
            if MIDNIGHT <= (time := round(record["ts"] + shift, 6)) <= last:
                own = {end: moved(record[end]) for end in ENDS} | {
                    "ts": time,
                    "uid": f"{record['uid'][:-3]}{number:03}",
                }
                timed.append((time, msgspec.json.encode(record | own), False))
    return [each[1:] for each in sorted(timed, key=lambda each: each[0])]


def write_tsv(log, path):
    with path.open("wb") as file:
        file.write(b"\n".join([*zeek_header(), b""]))
        log.to_csv(file, sep="\t", na_rep="-", header=False, index=False, float_format="%.6f")


def json_lines(log):
    """As Zeek writes them: an unset field is left out."""
    for first in range(0, len(log), 50_000):
        part = log[first : first + 50_000]
        part = part.assign(**{name: part[name].map({"T": True, "F": False}) for name in ("local_orig", "local_resp")})
        text = part.to_json(orient="records", lines=True, double_precision=6).encode()
        for name in CONN:
            text = text.replace(b',"%b":null' % name.encode(), b"")
        yield from text.splitlines()


def _ends(log):
    return log["ts"] + log["duration"].fillna(0)


def _copies(count, captures):
    """Each copy's capture, its number, the seconds that it is moved by, and its connections."""
    rng = np.random.default_rng(0)
    for number, (name, capture) in enumerate(cycle([(name, _capture(name)) for name in captures])):
        shift = float(MIDNIGHT + rng.uniform(0, 600) - capture["ts"].min())
        start = capture["ts"] + shift
        copy = capture.assign(ts=start, uid=capture["uid"].str[:-3] + f"{number:03}")[start < MIDNIGHT + DAY][:count]
        for end in ENDS:
            copy[end] = copy[end].map({each: _moved(each, number) for each in copy[end].unique()})
        yield name, number, shift, copy
        if not (count := count - len(copy)):
            return


def _other_records(name):
    records = []
    for kind in ("dns", "http", "ssl"):
        for path in (DATA / "captures" / name).glob(f"{kind}.*"):
            rows = [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().splitlines()]
            names, types = (next(row[1:] for row in rows if row[0] == title) for title in ("#fields", "#types"))
            for row in (row for row in rows if not row[0].startswith("#")):
                cells = (each for each in zip(names, types, row, strict=False) if "label" not in each[0])
                records.append({"_path": kind} | {name: _value(*rest) for name, *rest in cells if rest[1] != "-"})
    return records


def _value(type_, text):
    if type_.endswith("]"):
        return [] if text == "(empty)" else [_value(type_[:-1].partition("[")[2], each) for each in text.split(",")]
    return {"time": float, "interval": float, "count": int, "port": int, "bool": "T".__eq__}.get(type_, str)(text)


def _capture(name):
    (path,) = (DATA / "captures" / name).glob("conn.*")
    with gzip.open(path, "rt") as file:
        names = next(line for line in file if line.startswith("#fields")).split()[1:]
    types = {"orig_bytes": "Int64", "resp_bytes": "Int64", "local_orig": str, "local_resp": str}
    return pd.read_csv(path, sep="\t", comment="#", names=names, na_values="-", dtype=types)[list(CONN)]


def _moved(text, number):
    address = ip_address(text)
    if address.version == 4 and address.is_private and not (address.is_unspecified or address.is_reserved):
        return f"10.{number % 256}.{(address.packed[2] + number // 256) % 256}.{address.packed[3]}"
    return text

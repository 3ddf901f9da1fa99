"""A day of a large site, made by merging copies of real captures. Each copy has home addresses of its own."""

import gzip
from ipaddress import ip_address
from itertools import cycle

import numpy as np
import pandas as pd

from benchmarks import DATA
from tests.formats.samples import CONN, zeek_header

CAPTURES = ("comfoo", "zetaswitch", "sme-ubuntu", "sme-windows", "ctu-botnet-4")
MIDNIGHT, DAY = 1_700_006_400, 86_400


def site_log(count, captures=CAPTURES):
    """`count` connections, in the order of their ends."""
    copies, rng = [], np.random.default_rng(0)
    for number, capture in enumerate(cycle([_capture(name) for name in captures])):
        start = MIDNIGHT + rng.uniform(0, 600) + (capture["ts"] - capture["ts"].min())
        copy = capture.assign(ts=start, uid=capture["uid"].str[:-3] + f"{number:03}")[start < MIDNIGHT + DAY]
        for end in ("id.orig_h", "id.resp_h"):
            copy[end] = copy[end].map({each: _moved(each, number) for each in copy[end].unique()})
        copies.append(copy[: count - sum(map(len, copies))])
        if sum(map(len, copies)) == count:
            break
    log = pd.concat(copies, ignore_index=True)
    return log.iloc[np.argsort(log["ts"] + log["duration"].fillna(0), kind="stable")]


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

"""A capture's logs as the one stream of lines that its sensor wrote."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from hullwatch.config.loading import load_pipeline
from hullwatch.formats.decoders import decoder_for
from hullwatch.formats.files.sources import open_log

LOGS = ("conn", "dns", "ssl", "http")


@dataclass(frozen=True)
class Capture:
    headers: dict[str, list[bytes]]
    rows: list[tuple[str, bytes]]
    """Each with the name of its log."""

    @classmethod
    def read(cls, folder: Path) -> "Capture":
        headers, rows, times = {}, [], []
        for name in LOGS:
            lines = []
            for path in sorted(folder.glob(f"{name}.*")):
                with open_log(path) as file:
                    lines += file.read().splitlines()
            headers[name] = list(takewhile(lambda line: line.startswith(b"#"), lines))
            lines = [line for line in lines if not line.startswith(b"#")]
            decoder = decoder_for(load_pipeline("zeek"), name, lines=True)
            rows += [(name, line) for line in lines]
            times.append(np.maximum.accumulate(decoder.write_times(headers[name] + lines)[len(headers[name]) :]))
        return cls(headers, [rows[place] for place in np.argsort(np.concatenate(times), kind="stable")])

    def slices(self, count: int) -> list[list[tuple[str, bytes]]]:
        edges = np.linspace(0, len(self.rows), count + 1).astype(int)
        return [self.rows[edges[number] : edges[number + 1]] for number in range(count)]

    def connection_ids(self, rows: list[tuple[str, bytes]]) -> list[str]:
        (fields,) = (line.split(b"\t")[1:] for line in self.headers["conn"] if line.startswith(b"#fields"))
        return [line.split(b"\t")[fields.index(b"uid")].decode() for name, line in rows if name == "conn"]

"""Timing, tables and plots."""

import time
from pathlib import Path

from threadpoolctl import threadpool_limits

DOCS = Path(__file__).parent.parent.parent / "docs"


def timed(work, *arguments):
    """The result, and the CPU seconds that it took with one BLAS thread."""
    with threadpool_limits(1):
        start = time.process_time()
        return work(*arguments), time.process_time() - start


def percent(*shares):
    return " / ".join(f"{100 * share:.1f}" for share in shares)


def table(caption, header, rows):
    lines = ("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))
    print(caption, "", *lines, "", sep="\n", flush=True)


def figure(height, **grid):
    from matplotlib.figure import Figure  # Tables need no plotting library.

    return Figure(figsize=(8, height), layout="constrained").subplots(**grid)


def save(axes, name):
    axes.figure.savefig(DOCS / "images" / f"{name}.png", dpi=90)

from argparse import ArgumentParser
from dataclasses import replace

from benchmarks.mornings.casts import CASTS
from benchmarks.mornings.copies import copies
from benchmarks.mornings.fortnight import fortnight
from benchmarks.mornings.infections import leave_one_out
from benchmarks.mornings.service import service

if __name__ == "__main__":
    parser = ArgumentParser("python -m benchmarks.mornings")
    parser.add_argument("parts", nargs="*", help="fortnight, peers, copies, infections or service; by default all")
    parser.add_argument("--cast", choices=CASTS, default="fresh", help="settings are chosen on `choosing` alone")
    parser.add_argument("--seeds", type=int, nargs="+", help="of the sites, in place of the cast's")
    arguments = parser.parse_args()
    cast = replace(CASTS[arguments.cast], seeds=arguments.seeds or CASTS[arguments.cast].seeds)
    parts = {
        "fortnight": lambda: fortnight(cast, with_peers=False),
        "peers": lambda: fortnight(cast, with_peers=True),
        "copies": lambda: copies(cast),
        "infections": lambda: leave_one_out(held_out=arguments.cast != "choosing"),
        "service": service,
    }
    for name in arguments.parts or parts:
        parts[name]()

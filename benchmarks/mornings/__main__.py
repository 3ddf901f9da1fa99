from argparse import ArgumentParser

from benchmarks.mornings.casts import CHOOSING, REPORTING
from benchmarks.mornings.copies import copies
from benchmarks.mornings.fortnight import fortnight
from benchmarks.mornings.infections import leave_one_out
from benchmarks.mornings.service import service

if __name__ == "__main__":
    parser = ArgumentParser("python -m benchmarks.mornings")
    parser.add_argument("parts", nargs="*", help="fortnight, copies, infections or service; by default all")
    parser.add_argument("--choosing", action="store_true", help="use nothing that is held out for reporting")
    arguments = parser.parse_args()
    cast = CHOOSING if arguments.choosing else REPORTING
    parts = {
        "fortnight": lambda: fortnight(cast),
        "copies": lambda: copies(cast),
        "infections": lambda: leave_one_out(held_out=not arguments.choosing),
        "service": service,
    }
    for name in arguments.parts or parts:
        parts[name]()

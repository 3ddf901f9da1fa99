import sys

from benchmarks.hunting.captures import benign, malicious
from benchmarks.hunting.intrusions import intrusions, signs
from benchmarks.hunting.month import month
from benchmarks.hunting.naming import naming
from benchmarks.hunting.planted import planted
from benchmarks.hunting.scale import scale
from benchmarks.hunting.speed import all_logs, speed

EVERY = malicious, benign, intrusions, signs, planted, naming, scale, month, speed, all_logs
PARTS = {part.__name__: part for part in EVERY}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()

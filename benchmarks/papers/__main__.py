"""Rerun every paper, or those named, a core each, and print their tables beside ours."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

PAPERS = ("gutta", "hiray", "myint", "fang", "batta")
TIME_LIMIT = 900
"""Seconds for each paper."""


def rerun(paper):
    command, environment = [sys.executable, "-m", f"benchmarks.papers.{paper}"], os.environ | {"OMP_NUM_THREADS": "1"}
    try:
        return subprocess.check_output(command, env=environment, encoding="utf-8", timeout=TIME_LIMIT)
    except subprocess.SubprocessError as error:
        print(error, file=sys.stderr)
        return None


def main(papers):
    if strangers := set(papers) - set(PAPERS):
        sys.exit(f"There is no paper {min(strangers)!r}. Choose among {', '.join(PAPERS)}.")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = dict(zip(papers, pool.map(rerun, papers), strict=True))
    for paper, tables in results.items():
        if tables:
            print(f"## {paper}\n\n{tables}")
    sys.exit(not all(results.values()))


main(sys.argv[1:] or PAPERS)

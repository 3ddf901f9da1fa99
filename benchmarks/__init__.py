"""Each module is one benchmark: `python -m benchmarks.NAME`, from the repository's root, on an idle machine."""

import os
from pathlib import Path

DATA = Path(os.environ.get("HULLWATCH_DATA", Path(__file__).parent.parent.parent / "shared" / "data"))

"""What a test needs from the machine. Without it the test skips, and in CI it fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def need(present, why):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def program(name):
    path = shutil.which(name)
    need(path, f"{name} is not on PATH")
    return path

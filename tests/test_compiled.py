"""The cache of compiled code, in a small package of the test's own."""

import os
import shutil
import subprocess
import sys

import pytest

from hullwatch import compiled, jit

FILES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2\n",
    "unrelated.py": "",
    "inner.py": """from hullwatch.compiled import compiled
from hullwatch.constants import FACTOR
@compiled
def scaled(x): return FACTOR * x
""",
    "outer.py": """import numpy as np
from hullwatch import (
    inner,
)
from hullwatch.compiled import compiled
@compiled
def total(x): return inner.scaled(x) + np.ones(1, np.int64)[0]
""",
}
CALL = """from hullwatch.outer import total
print(total({}), 'loaded' if total.dispatcher().stats.cache_hits else 'compiled')"""


class Package:
    def __init__(self, folder):
        self.folder, self.files = folder, folder / "hullwatch"
        self.files.mkdir()
        for module in (compiled, jit):
            shutil.copy(module.__file__, self.files)
        for name, text in FILES.items():
            (self.files / name).write_text(text)

    def start(self, argument=10, before=""):
        environment = os.environ | {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(self.folder / "user")}
        command = [sys.executable, "-B", "-c", before + CALL.format(argument)]
        return subprocess.Popen(command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, text=True)

    def run(self, *arguments, **options):
        return self.start(*arguments, **options).communicate()[0].strip()

    def edit(self, name, old, new):
        (self.files / name).write_text((self.files / name).read_text().replace(old, new))


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_stored_code_is_loaded_without_what_only_the_compiler_needs(package):
    report = "import atexit, sys; atexit.register(lambda: print('numba.np.arrayobj' in sys.modules));"
    assert package.run(before=report).split() == ["21", "compiled", "True"]
    assert package.run(before=report).split() == ["21", "loaded", "False"]


def test_numba_is_not_imported_before_the_first_call(package):
    report = "import sys, hullwatch.outer; print('numba' in sys.modules);"
    assert package.run(before=report).split() == ["False", "21", "compiled"]


def test_a_change_in_an_imported_file_is_compiled_and_one_elsewhere_is_not(package):
    assert package.run() == "21 compiled"
    package.edit("unrelated.py", "", "OTHER = 1")
    assert package.run() == "21 loaded"
    package.edit("constants.py", "2", "3")
    assert package.run() == "31 compiled"
    package.edit("inner.py", "* x", "+ x")
    assert package.run() == "14 compiled"
    assert len(list(package.files.rglob("outer.total*.nbi"))) == 1


def test_an_emptied_or_damaged_file_is_compiled_again(package):
    package.run()
    for pattern, damage in (("outer*.nbi", lambda data: b""), ("outer*.nbc", lambda d: d[:500] + bytes(99) + d[599:])):
        (path,) = package.files.rglob(pattern)
        path.write_bytes(damage(path.read_bytes()))
        assert package.run() == "21 compiled"
    assert package.run() == "21 loaded"


@pytest.mark.slow
def test_a_process_from_before_an_upgrade_leaves_no_old_code_for_later_ones(package):
    upgrade = "open('hullwatch/constants.py', 'w').write('FACTOR = 3')"
    assert package.run(before=f"import hullwatch.compiled, hullwatch.constants, time; time.sleep(0.02); {upgrade};")
    assert package.run() == "31 compiled"


@pytest.mark.slow
def test_processes_that_start_at_once_each_leave_their_signature(package):
    started = [package.start(argument) for argument in (10, 0.25)]
    assert [each.communicate()[0].split()[0] for each in started] == ["21", "1.5"]
    assert [package.run(10), package.run(0.25)] == ["21 loaded", "1.5 loaded"]


@pytest.mark.slow
def test_where_the_package_cannot_be_written_it_uses_the_users_cache_or_none(package):
    (package.files / "__pycache__").touch()  # Permissions would not stop root.
    assert [package.run(), package.run()] == ["21 compiled", "21 loaded"]
    shutil.rmtree(package.folder / "user")
    (package.folder / "user").touch()
    assert package.run() == "21 compiled"

"""Numba's dispatchers for `compiled` functions, and the cache of their code.

Numba's cache notices a change only in a function's own file, and loads its files unchecked. So each module gets a cache
folder named for all the source that it imports, with checksums. A folder that fails them is emptied.
"""

import fcntl
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zlib import crc32

from numba import config, njit
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

IMPORT = re.compile(rb"^(?:from|import) hullwatch\b([\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)

_folders: dict[Any, Path] = {}
"""By compiled function."""


@global_compiler_lock  # type: ignore[untyped-decorator]
@cache
def dispatcher_of(function: Callable[..., Any], imported: float) -> Any:
    """`imported` is a time before the function's source was read."""
    dispatcher = njit(function, nogil=True, error_model="numpy", fastmath={"contract"})
    # It would search every installed package for extensions of Numba, and this code uses none.
    dispatcher._compilation_chain_init_hook = lambda: None
    if folder := _cache_folder(Path(function.__code__.co_filename), imported):
        configured, config.CACHE_DIR = config.CACHE_DIR, str(folder)  # Numba reads it as it makes a cache.
        try:
            dispatcher._cache, _folders[dispatcher] = _LoadingCache(function), folder
        finally:
            config.CACHE_DIR = configured
    return dispatcher


class _LoadingCache(FunctionCache):  # type: ignore[misc]
    """Numba's own first imports all that the compiler needs, for 0.3 s. Stored code needs only the runtime."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        super().save_overload(signature, _StoredResult(*result))


class _StoredResult(CompileResult):  # type: ignore[misc]
    def _find_referenced_environments(self) -> list[Any]:
        """Loading a callee's environment imports its module, such as all of Numba's NumPy. Most hold nothing."""
        return [environment for environment in super()._find_referenced_environments() if environment.consts]


@cache
def _cache_folder(module: Path, imported: float) -> Path | None:
    """None if no place is writable, or if the source on disk may no longer be what this process has imported."""
    try:
        sources = _sources(module)
        if any(imported < path.stat().st_mtime <= time.time() for path in sources):
            return None
    except OSError:
        return None
    version = blake2b(b"\0".join(_read(path)[0] for path in sorted(sources)), digest_size=8).hexdigest()
    user = Path(os.environ.get("XDG_CACHE_HOME") or Path(os.environ.get("HOME", "/"), ".cache"), "hullwatch")
    for root in filter(None, (config.CACHE_DIR, module.parent / "__pycache__", user)):
        folder = Path(root, f"{module.stem}-{crc32(bytes(module)):08x}", version)
        with suppress(OSError), _locked(folder) as stored, TemporaryFile(dir=folder):
            if stored.read() != _checksums(folder):
                for path in _cache_files(folder):
                    path.unlink()
                stored.truncate(0)
            for outdated in set(folder.parent.iterdir()) - {folder}:
                shutil.rmtree(outdated, ignore_errors=True)
            return folder
    return None


def _sources(module: Path) -> set[Path]:
    """This file, the module, and every file of the package that it imports, directly or not."""
    found, new = set[Path](), {module, Path(__file__)}
    while new:
        found |= new
        new = {imported for path in new for imported in _read(path)[1]} - found
    return found


@cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    """A source file, and the files that it imports. A name after `import` may be a module too."""
    source = path.read_bytes()
    names = [
        f"hullwatch{module.decode()}{suffix}"
        for module, members in IMPORT.findall(source)
        for suffix in ("", *(f".{member}" for member in re.findall(r"\w+", members.decode())))
    ]
    return source, [Path(file) for name in names if (file := getattr(sys.modules.get(name), "__file__", None))]


def _cache_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*.nb[ic]"))


def _checksums(folder: Path) -> bytes:
    return b"".join(b"%08x %b\n" % (crc32(path.read_bytes()), path.name.encode()) for path in _cache_files(folder))


@contextmanager
def _locked(folder: Path) -> Iterator[IO[bytes]]:
    """The folder's file of checksums, for one process at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "checksums").open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        yield file


@contextmanager
def _saving(folder: Path) -> Iterator[None]:
    """Without the lock, two processes could save different signatures of a function under one file name."""
    with _locked(folder) as stored:
        yield
        stored.truncate(0)
        stored.write(_checksums(folder))


class _SaveListener(event.Listener):  # type: ignore[misc]
    """Numba saves a function between the end of its compilation and the next release of the compiler's lock."""

    def __init__(self) -> None:
        self._save = ExitStack()

    def on_start(self, started: Any) -> None:
        pass

    def on_end(self, ended: Any) -> None:
        with suppress(OSError):  # Files without checksums are compiled again.
            self._save.close()
            if ended.kind == "numba:compile" and (folder := _folders.get(ended.data["dispatcher"])):
                self._save.enter_context(_saving(folder))


rtsys.initialize(cpu_target.target_context)
_listener = _SaveListener()
event.register("numba:compile", _listener)
event.register("numba:compiler_lock", _listener)

"""`hullwatch backup` and `hullwatch restore`."""

from pathlib import Path
from typing import Annotated

from hullwatch.cli.options import PipelineName, Settings, StateFolder, pipeline_of
from hullwatch.cli.parsing import Argument, Option
from hullwatch.cli.terminal import clock, tell
from hullwatch.errors import explained

BackupFile = Annotated[Path, Argument(metavar="FILE")]


def backup(
    name: PipelineName,
    file: BackupFile,
    history: Annotated[bool, Option("--history", help="With the history's files, which may take gigabytes.")] = False,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Copy the state into one file, while the daemon runs.

    \b
    Example:
      hullwatch backup zeek zeek-state.zip
    """
    from hullwatch.store.backup_file import write_backup
    from hullwatch.store.state import default_home

    pipeline = pipeline_of(name, settings)
    folder = folder or default_home() / pipeline.name
    with explained(file):
        write_backup(folder, file, with_history=history)
    tell(f"Backed up {folder} to {file}, {file.stat().st_size / 1e6:,.1f} MB.")
    if pipeline.history.location:
        tell("It does not hold the history's files, which are at history.location.")
    elif not history:
        tell("It does not hold the history's files. --history adds them.")


def restore(name: PipelineName, file: BackupFile, folder: StateFolder = None, settings: Settings = None) -> None:
    """Make a new state folder from a backup.

    A daemon on it reads on from where the backup was made.

    \b
    Example:
      hullwatch restore zeek zeek-state.zip --state /var/lib/hullwatch
    """
    from hullwatch.store.backup_file import restore_backup
    from hullwatch.store.state import default_home

    pipeline = pipeline_of(name, settings)
    folder = folder or default_home() / pipeline.name
    with explained(folder):
        manifest = restore_backup(file, folder, pipeline)
    tell(f"Restored the state of {clock(manifest.created)} UTC into {folder}.")

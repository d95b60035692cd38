"""Treats the folder of a DuckDB file as its server, and the files in it as databases.

Nothing here opens a database. DuckDB's library would stay in this process's memory for the whole run, so `files.py`
does that work in a process of its own, which is ended before the rows are loaded.
"""

import os
import pickle
import socket
import stat
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from loader.contracts.server import Busy, Contents
from loader.errors import LoaderError, TargetError
from loader.support import system
from loader.support.file_locks import LockFile

_LOCK_POLL_SECONDS = 0.05
# A program that has the file open cannot be made to leave, so it is given only time to finish a query.
_LONGEST_WAIT_SECONDS = 5.0
_DYING_SECONDS = 2.0  # A killed run's processes may keep the file open for a moment.


class DuckServer:
    def __init__(self, path: Path, timeout: float) -> None:
        # The file that a link points to is the one replaced, so the link and every other path to it keep working.
        self._path = Path(os.path.realpath(path))
        self._wait = min(timeout, _LONGEST_WAIT_SECONDS)
        self._lock = LockFile(Path(f"{self._path}.loader-lock"))
        self._files = _FilesProcess()
        self.database = self._path.stem
        self.longest_name = 255 - len(os.fsencode(f"{self._path.suffix}.wal.checkpoint"))

    def _file(self, database: str) -> Path:
        return self._path.with_name(database + self._path.suffix)

    def address(self, database: str) -> str:
        return f"duckdb:///{self._file(database)}"

    def lock(self, wait: float) -> None:
        deadline = time.monotonic() + wait
        me = f"process {os.getpid()} on {socket.gethostname()}, since {time.strftime('%Y-%m-%d %H:%M:%S')}"
        try:
            while not self._lock.acquire(me):
                if time.monotonic() >= deadline:
                    holder = f" The lock is held by {name}." if (name := self._lock.holder()) else ""
                    raise Busy(f"Another run is loading or rebuilding {self._path}.{holder} Wait for it to end.")
                time.sleep(_LOCK_POLL_SECONDS)
        except OSError as error:
            raise TargetError(f"Cannot make a lock file in the folder {self._path.parent}: {error.strerror}.") from None

    def holds_lock(self) -> bool:
        return self._lock.is_held()

    def refuse_running_load(self) -> None:
        """A load's lock is the one that any program takes to write to the file."""
        if self._path.is_file() and (
            refusal := self._files.call("writer", self._path, min(self._wait, _DYING_SECONDS))
        ):
            raise Busy(refusal)

    def databases(self) -> list[str]:
        try:
            files = [file for file in self._path.parent.iterdir() if file.suffix == self._path.suffix]
        except OSError as error:
            raise TargetError(f"Cannot list the folder {self._path.parent}: {error.strerror}.") from None
        others = sorted(file.stem for file in files if file.stem.startswith(f"{self.database}__"))
        return [self.database, *others] if self._path.exists() else others

    def contents(self, database: str) -> Contents:
        found: Contents = self._files.call("contents", self._file(database), self._wait)
        return found

    def create(self, database: str) -> list[str]:
        # Others may read the new rows only if they could read the old ones.
        mode = stat.S_IMODE(self._path.stat().st_mode) | 0o600 if self._path.exists() else None
        self._files.call("create", self._file(database), Path(f"{self._path}.loader-new"), mode)
        return []

    def mark(self, database: str) -> None:
        self._files.call("mark", self._file(database))

    def copy_access(self, database: str) -> list[str]:
        """This is the last step before the swap, so it also takes the file's present name out of its stored SQL."""
        file = self._file(database)
        built_as, final = (path.name.partition(".")[0] for path in (file, self._path))  # as DuckDB names a catalog
        warnings: list[str] = self._files.call("drop_own_name", file, built_as if built_as != final else None)
        if self._path.exists():
            old = self._path.stat()
            try:
                file.chmod(stat.S_IMODE(old.st_mode))
                if sys.platform != "win32":  # Any user may be able to keep the group, but only root the owner.
                    os.chown(file, -1, old.st_gid)
                    os.chown(file, old.st_uid, -1)
            except OSError as error:
                warnings.append(f"The owner, group or mode of {self._path} was not carried over: {error.strerror}.")
        return warnings

    def rename(self, renames: Sequence[tuple[str, str]]) -> None:
        self._files.call("rename", [(self._file(old), self._file(new)) for old, new in renames], self._wait)

    def reopen(self, database: str) -> None:
        """Users are kept out only by a lock, which ends with its process."""

    def drop(self, database: str) -> None:
        self._files.call("drop", self._file(database), self._wait)

    def rest(self) -> None:
        self._files.end()

    def close(self) -> None:
        self._files.end()
        self._lock.release()


class _FilesProcess:
    """Calls the functions of `files.py` in another process, which ends as soon as its input is closed."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def _started(self) -> subprocess.Popen[bytes]:
        if not self._child:
            command = [sys.executable, "-P", "-m", f"{__package__}.files"]
            environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[3]), *sys.path])}
            with system.signals_blocked():
                self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        return self._child

    def call(self, function: str, *arguments: object) -> Any:
        child = self._started()
        assert child.stdin and child.stdout
        try:
            pickle.dump((function, arguments), child.stdin)
            child.stdin.flush()
            if isinstance(result := pickle.load(child.stdout), LoaderError):
                raise result
        except (OSError, EOFError, pickle.UnpicklingError):
            self.end()
            raise TargetError(
                f"The process that handles DuckDB's files ended with status {child.returncode}."
            ) from None
        except BaseException:  # The process may still be at work, or have a file open.
            self.end()
            raise
        return result

    def end(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(OSError), child:  # This closes its pipes, and waits for it.
                pass

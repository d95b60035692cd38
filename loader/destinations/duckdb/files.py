"""Reads, creates, renames and removes whole DuckDB files. It runs in a process of its own; see `server.py`."""

import os
import pickle
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

from loader.catalog import TableName
from loader.contracts import MB
from loader.contracts.server import Contents
from loader.errors import TargetError, explain
from loader.support.file_locks import locked

if TYPE_CHECKING:
    from loader.destinations.duckdb.connection import DuckConnection

_MARK = "_loader_mark"  # It is a macro, since DuckDB cannot comment on a database or a schema.
_LOGS = (".wal", ".wal.checkpoint", ".wal.recovery")
_POLL_SECONDS = 0.005
_MEMORY = 64 * MB


@contextmanager
def _opened(file: Path, read_only: bool = False) -> Iterator["DuckConnection"]:
    from loader.destinations.duckdb.connection import DuckConnection  # Most renames and drops need no DuckDB.

    with closing(DuckConnection.open(file, read_only)) as db:
        db.allow(_MEMORY, threads=1)
        yield db


def _is_database(file: Path) -> bool:
    if file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as opened:
        return opened.read(12)[8:] == b"DUCK"


def _logs(file: Path) -> list[Path]:
    return [log for suffix in _LOGS if (log := Path(f"{file}{suffix}")).exists()]


def _remove_leftovers(file: Path) -> None:
    """Removes what lay beside a file that is gone. DuckDB would replay a log into the next file of that name."""
    for log in _logs(file):
        log.unlink()
    shutil.rmtree(f"{file}.loader-tmp", ignore_errors=True)


def _lock(stack: ExitStack, file: Path, deadline: float, shared: bool = False) -> None:
    while True:
        try:
            return stack.enter_context(locked(file, shared))
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise TargetError(f"Another program has {file} open. Close it, and run this again.") from None
            time.sleep(_POLL_SECONDS)


def _await(file: Path, deadline: float, shared: bool = False) -> None:
    with ExitStack() as stack:
        _lock(stack, file, deadline, shared)


def writer(file: Path, wait: float) -> str:
    """Returns a message if a program has the file open for writing. DuckDB's own refusal tells which program."""
    try:
        _await(file, time.monotonic() + wait, shared=True)
    except TargetError:
        try:
            with _opened(file, read_only=True):
                pass
        except TargetError as error:
            return str(error)
    return ""


def contents(file: Path, wait: float) -> Contents:
    """Whatever is not a database, such as a link or a document, counts as one row that is not ours."""
    if file.is_file():
        _await(file, time.monotonic() + wait, shared=True)
    if not _is_database(file):
        return Contents(False, {TableName("file", file.name): 1} if file.lstat().st_size or file.is_dir() else {})
    rows: dict[TableName, int] = {}
    with _opened(file, read_only=True) as db:
        here = "WHERE database_name = current_database()"
        for schema, name in db.query(f"SELECT schema_name, table_name FROM duckdb_tables() {here}"):
            table = db.table_name(schema, name)  # A schema called dbo has the same name for us as main.
            count = db.count(".".join(map(db.quote, (db.database(), schema, name))))
            rows[table] = rows.get(table, 0) + count
        return Contents(bool(db.query(f"SELECT 1 FROM duckdb_functions() {here} AND function_name = ?", _MARK)), rows)


def create(file: Path, scratch: Path, mode: int | None) -> None:
    """The file gets its name only when it is whole, since half of one would be taken for a stranger's."""
    scratch.unlink(missing_ok=True)
    _remove_leftovers(scratch)
    with _opened(scratch):
        pass
    if mode is not None:
        scratch.chmod(mode)
    rename([(scratch, file)], 0)


def mark(file: Path) -> None:
    with _opened(file) as db:
        db.execute(f"CREATE OR REPLACE MACRO {_MARK}() AS 'Built by devdb-loader, which may replace or drop it.'")


def drop_own_name(file: Path, name: str | None) -> list[str]:
    from loader.destinations.duckdb import own_name

    with _opened(file) as db:
        return own_name.drop(db, name)


def rename(renames: Sequence[tuple[Path, Path]], wait: float) -> None:
    """Renames nothing until it has locked every file, and undoes its renames if one fails."""
    deadline = time.monotonic() + wait
    files = [old for number, (old, _) in enumerate(renames) if old not in (new for _, new in renames[:number])]
    while True:
        for file in filter(_logs, files):
            _checkpoint(file, deadline)
        with ExitStack() as locks:
            for file in files:
                _lock(locks, file, deadline)
            if not any(map(_logs, files)):  # A program may have written to one, and died, since the checkpoint.
                return _rename_all(renames)
        if time.monotonic() >= deadline:
            raise TargetError(f"DuckDB left a .wal beside {next(filter(_logs, files), files[0])} after a checkpoint.")


def _checkpoint(file: Path, deadline: float) -> None:
    _await(file, deadline)
    if _is_database(file):
        with _opened(file) as db:
            db.execute("CHECKPOINT")
    else:  # No program can use the log of a file that is no database.
        _remove_leftovers(file)


def _rename_all(renames: Sequence[tuple[Path, Path]]) -> None:
    with ExitStack() as undo:
        for old, new in renames:
            if os.path.lexists(new):
                raise TargetError(f"Cannot rename {old}, because {new} exists.")
            _remove_leftovers(new)
            old.rename(new)
            undo.callback(new.rename, old)
        undo.pop_all()
    for old, _ in renames:
        shutil.rmtree(f"{old}.loader-tmp", ignore_errors=True)


def drop(file: Path, wait: float) -> None:
    with ExitStack() as lock:
        if file.exists():
            _lock(lock, file, time.monotonic() + wait)
        file.unlink(missing_ok=True)
        _remove_leftovers(file)


def _read_requests(requests: "SimpleQueue[tuple[str, Sequence[object]]]") -> None:
    """The run's lock ends with the parent, and nothing may be renamed without it."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(1)


def _serve(*functions: Callable[..., object]) -> None:
    if sys.platform == "win32":  # There a library can hang as it loads, if another thread is reading the input.
        import duckdb  # noqa: F401
    requests: SimpleQueue[tuple[str, Sequence[object]]] = SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()
    while True:
        name, arguments = requests.get()
        try:
            result = {function.__name__: function for function in functions}[name](*arguments)
        except Exception as error:
            result = TargetError(str(explain(error)))
        sys.stdout.buffer.write(pickle.dumps(result))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(writer, contents, create, mark, drop_own_name, rename, drop)

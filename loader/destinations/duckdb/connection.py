"""A connection to a DuckDB file."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import duckdb

from loader.catalog import SqlType, TableName
from loader.contracts import Allowance
from loader.destinations.duckdb.triggers import read_triggers
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.portable import comparable, literal
from loader.errors import ConfigError, TargetError, short_of
from loader.support import system

# Attached under a name of ours, the file cannot be confused with a schema that shares its name.
ALIAS = "_loader_target"
_BYTES_A_THREAD = 64 * 2**20
_ROWS_A_BATCH = 2048
# The options that change what the loader's statements do.
_OPTIONS = ["TimeZone", "default_collation", "default_order", "default_null_order", "preserve_insertion_order"]
_SHORT_AT_COMMIT = re.compile(r"Failed to commit: (could not|failed to) (allocate|pin) ")
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "max_vacuum_tasks": 0,  # A vacuum would join the row groups that the writer keeps short.
    "threads": 1,
}


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        message = f"DuckDB: {str(error).splitlines()[0]}"
        if isinstance(error, duckdb.OutOfMemoryException) or _SHORT_AT_COMMIT.search(message):
            raise short_of(TargetError(f"{message.rstrip('.')}. Raise --memory-limit"), "embedded") from error
        raise TargetError(message) from error


def _held_by(error: TargetError) -> str:
    """DuckDB's own message has the id of the process that holds the file, where the system tells it."""
    if not (found := re.search(r"\(PID (\d+)\)", str(error.__cause__))):
        return ""
    import psutil  # A worker needs it for nothing else, and each import costs memory.

    facts = ""
    with suppress(psutil.Error):  # Its command line is left out, since that may hold a password.
        process = psutil.Process(int(found[1]))
        started = datetime.fromtimestamp(process.create_time())
        facts = f" (user {process.username()}, program {process.name()}, running since {started:%Y-%m-%d %H:%M:%S})"
    return f" It is held by process {found[1]}{facts}."


class DuckConnection(Connection):
    dialect = "duckdb"
    default_schema = "main"
    bytes_form = "encode(CAST({} AS text))"

    def __init__(self, raw: duckdb.DuckDBPyConnection, spill: Path | None = None) -> None:
        self.raw, self.spill = raw, spill
        self.allowance = Allowance()
        self.execute(f"USE {self.quote(ALIAS)}")
        self.execute("SET enable_progress_bar = false")

    @classmethod
    def open(cls, path: Path, read_only: bool = False) -> "DuckConnection":
        """When `read_only` is set, a missing file opens as an empty database."""
        if not path.parent.is_dir():
            raise ConfigError(
                f"There is no folder {path.parent}. After duckdb:/// a path is relative; "
                f"{system.absolute_url_advice()}."
            )
        # Beside the file, since the temporary folder is often memory.
        spill = None if read_only else path.with_name(path.name + ".loader-tmp")
        raw = duckdb.connect(config={"temp_directory": str(spill or ""), **_SETTINGS})
        try:
            with translated():
                options = "TYPE duckdb" + (", READ_ONLY" if read_only else "")
                file = f"{literal(str(path.absolute()))} AS {ALIAS} ({options})"
                raw.execute(f"ATTACH {file}" if spill or path.exists() else f"ATTACH ':memory:' AS {ALIAS}")
        except TargetError as error:
            if "lock" in str(error).lower().split() or "another process" in str(error):
                message = f"Another run or program has {path} open.{_held_by(error)} Close it, or wait for it."
                raise TargetError(message) from error
            raise
        if spill:
            shutil.rmtree(spill, ignore_errors=True)  # A run that was killed may have left it behind.
        return cls(raw, spill)

    def another(self) -> "DuckConnection":
        return DuckConnection(self.raw.cursor())

    def in_transaction(self) -> bool:
        """Outside a transaction, each statement has an id of its own."""
        try:
            return self.query("SELECT txid_current()") == self.query("SELECT txid_current()")
        except TargetError:  # After a failed statement, a transaction refuses everything but ROLLBACK.
            return True

    def current_options(self) -> list[str]:
        settings = self.query("SELECT name, value FROM duckdb_settings() WHERE list_contains(?, name)", _OPTIONS)
        restoring = [f"SET {name} = {literal(value)}" if value else f"RESET {name}" for name, value in settings]
        return [f"USE {self.quote(ALIAS)}.{self.default_schema}", *restoring]

    def relation(self, name: TableName) -> str:
        return f"{ALIAS}.{super().relation(name)}"  # A schema may share its name with a built-in catalog.

    def has_triggers(self, table: TableName) -> bool:
        return any(trigger.table == table for trigger in read_triggers(self))

    def defaults_of(self, table: TableName) -> dict[str, str]:
        """The information schema would describe every table before it filtered them."""
        if '"' in table.qualified:  # Not every version of the pragma can read such a name.
            return super().defaults_of(table)
        described = f"pragma_table_info({literal(self.relation(table))})"
        return dict(self.query(f"SELECT name, dflt_value FROM {described} WHERE dflt_value IS NOT NULL"))

    def byte_length(self, value: str, kind: SqlType) -> str:
        return f"octet_length({value})" if kind.family == "binary" else f"strlen(CAST({value} AS text))"

    def comparable(self, value: str, kind: SqlType) -> str:
        if kind.is_number_as_text:  # 1.50 is 1.5
            return rf"regexp_replace({value}, '(\.\d*[1-9])0+$|\.0+$', '\1')"
        return comparable(value, kind)

    def allow(self, size: int, threads: int) -> None:
        """Sets DuckDB's memory and threads, which it would otherwise choose from the size of the machine."""
        known: dict[str, str] = self.remembered("allowed", dict)
        wanted = {"memory_limit": f"'{size // 1024}KiB'", "threads": str(max(1, min(threads, size // _BYTES_A_THREAD)))}
        for name, value in wanted.items():
            if known.get(name) != value:  # Setting the limit gives back DuckDB's free pages, which it then needs again.
                self.execute(f"SET {name} = {value}")
                known[name] = value

    def execute(self, sql: str, *parameters: Any) -> int:
        rows = self.query(sql, *parameters)
        return rows[0][0] if len(rows) == 1 and type(rows[0][0]) is int else 0

    def query(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        with translated():
            if not sql.startswith("SELECT") or parameters:
                return self.raw.execute(sql, parameters).fetchall()
            result = self.raw.sql(sql)
            if not any(str(kind).endswith("ZONE") for kind in result.types):
                return result.fetchall()
            table: Any = result.to_arrow_table()  # Fetching a timestamptz as rows would need pytz.
            return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def stream(self, sql: str) -> Iterator[Any]:
        """Yields the query's rows as Arrow batches. The rows must be short."""
        with translated():
            yield from self.raw.sql(sql).to_arrow_reader(_ROWS_A_BATCH)

    def close(self) -> None:
        with translated():
            self.raw.close()
        if self.spill:
            shutil.rmtree(self.spill, ignore_errors=True)

"""A pyodbc connection, with the driver's errors turned into ours."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from loader.catalog import SqlType, TableName
from loader.catalog.ddl import quote
from loader.destinations.sql.backends import Backends, Waiting
from loader.destinations.sql.connection import LOST_TRANSACTION, Connection
from loader.destinations.sqlserver import clr, options, times
from loader.destinations.sqlserver.address import Address
from loader.destinations.sqlserver.backends import backends_of
from loader.destinations.sqlserver.errors import INSTALL_DRIVER, driver_error
from loader.destinations.sqlserver.login import log_in
from loader.errors import ConfigError, TargetError

try:
    import pyodbc as pyodbc  # The other modules import it from here, so that this check comes first.
except ImportError as missing:
    raise ConfigError(f"pyodbc cannot start: {missing}. {INSTALL_DRIVER}, which brings unixODBC with it.") from missing

# A pooled connection may have been opened without bulk copy.
pyodbc.pooling = False

_ENABLE_BULK_COPY = {1219: 1}
# With encryption, 16,368 or more breaks the connection. Only writers ask for it, since a warning about it
# can hide the cause of a failed login.
_PACKET_SIZE = {112: 16_000}
# These are stated, not merely left out, so that they win over a DSN's. MARS rolls back a transaction that spans
# batches, and without AutoTranslate the driver garbles the text of a varchar(max).
_REQUIRED_KEYWORDS = {"mars_connection": "no", "autotranslate": "yes"}
_FILLERS = {  # For each family of types, a value that all of them can hold.
    **dict.fromkeys(("bit", "integer", "decimal", "float"), "0"),
    **dict.fromkeys(("date", "datetime", "datetimeoffset"), "'2000-01-01'"),
    "time": "'00:00:00'",
    "text": "''",
    "binary": "0x00",
    "uuid": "'00000000-0000-0000-0000-000000000000'",
}
_MARKER = "N'devdb-loader transaction'"
# pyodbc binds text of more UTF-16 units than this as a long type. A character takes at most two.
_LONGEST_PLAIN_TEXT = 2000


def _newest_driver() -> str:
    names = [name for name in pyodbc.drivers() if re.fullmatch(r"ODBC Driver \d+ for SQL Server", name)]
    if not names:
        raise ConfigError(
            f"No SQL Server driver is installed. {INSTALL_DRIVER}, or name one with Driver= in the target."
        )
    return str(max(names))


def _is_long_text(value: object) -> bool:
    return isinstance(value, str) and 2 * len(value) > _LONGEST_PLAIN_TEXT


class SqlServerConnection(Connection):
    dialect = "tsql"
    count_function = "COUNT_BIG"
    insert_form = "INSERT INTO {table} WITH (TABLOCK) ({columns}) {select}"

    def __init__(
        self,
        address: Address,
        timeout: float,
        for_rows: bool = False,
        any_server: bool = False,
        *,
        heartbeat: Callable[[], None] = lambda: None,
        **overrides: str,
    ) -> None:
        self.address, self._timeout, self._database = address, timeout, overrides.get("database")
        self._identity_inserts: set[str] = set()  # Scripts may have left IDENTITY_INSERT on for these tables.
        self.identity, self.waiting = address.odbc(), Waiting()
        if not address.keywords.keys() & {"driver", "dsn"}:
            overrides["driver"] = _newest_driver()
        # Without this the driver would reconnect in silence, and the run's lock would be gone.
        overrides["connectretrycount"] = "0"
        if not any_server:
            overrides |= _REQUIRED_KEYWORDS
        attributes = {} if any_server else _ENABLE_BULK_COPY | (_PACKET_SIZE if for_rows else {})

        def attempt(seconds: int) -> Any:
            with self.translated(connecting=True):
                keywords = address.odbc(**overrides)
                return pyodbc.connect(keywords, autocommit=True, timeout=seconds, attrs_before=attributes)

        self.raw = log_in(attempt, address, timeout, heartbeat)
        self.raw.add_output_converter(times.DATETIMEOFFSET, times.with_offset)  # pyodbc cannot read it by itself
        self.raw.add_output_converter(clr.UDT, clr.as_hex)
        if not any_server:
            self._set_required_options()

    def _set_required_options(self) -> None:
        required = (*options.REQUIRED, f"LOCK_TIMEOUT {round(self._timeout * 1000)}")
        self.execute("; ".join(f"SET {option}" for option in required))

    @contextmanager
    def translated(self, connecting: bool = False) -> Iterator[None]:
        try:
            yield
        except pyodbc.Error as error:
            raise driver_error(str(error.args[0]), str(error.args[-1]), self.address, connecting) from None

    def long_text_size(self) -> tuple[int, int, int]:
        """The input size that sends text as nvarchar(max), since a _UTF8 or _SC database refuses ntext.

        Microsoft's drivers take a length of zero to mean that. FreeTDS does not, but sends the long type that way.
        """
        if self.raw.getinfo(pyodbc.SQL_DRIVER_NAME).lower().removeprefix("lib").startswith(("msodbcsql", "sqlncli")):
            return pyodbc.SQL_WVARCHAR, 0, 0
        return pyodbc.SQL_WLONGVARCHAR, 2**30 - 1, 0

    def _run(self, sql: str, parameters: tuple[Any, ...]) -> tuple[int, list[tuple[Any, ...]]]:
        with self.waiting, self.translated():
            cursor = self.raw.cursor()
            if any(map(_is_long_text, parameters)):
                cursor.setinputsizes([self.long_text_size() if _is_long_text(value) else None for value in parameters])
            cursor.execute(sql, *parameters)
            count, rows = 0, []
            # An error shows only when its result is reached, and a trigger's results come before ours.
            while True:
                if cursor.description:
                    rows = [tuple(row) for row in cursor.fetchall()]
                elif cursor.rowcount >= 0:
                    count = cursor.rowcount
                if not cursor.nextset():
                    cursor.close()
                    return count, rows

    def execute(self, sql: str, *parameters: Any) -> int:
        return self._run(sql, parameters)[0]

    def query(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return self._run(sql, parameters)[1]

    def another(self) -> "SqlServerConnection":
        if self._database:
            return SqlServerConnection(self.address, self._timeout, database=self._database)
        return SqlServerConnection(self.address, self._timeout)

    def in_transaction(self) -> bool:
        return bool(self.query("SELECT @@TRANCOUNT")[0][0])

    def database(self) -> str:
        return str(self.query("SELECT DB_NAME()")[0][0])

    @contextmanager
    def same_transaction(self) -> Iterator[None]:
        """Marks the transaction with a lock that ends with it. An extra level of nesting absorbs a hidden COMMIT."""
        self.execute(f"EXEC sp_getapplock @Resource = {_MARKER}, @LockMode = 'Shared', @LockOwner = 'Transaction'")
        self.execute("BEGIN TRANSACTION")
        yield
        # Outside a transaction, SQL Server refuses to be asked about the lock.
        lock_mode = f"SELECT APPLOCK_MODE('public', {_MARKER}, 'Transaction')"
        if self.query("SELECT @@TRANCOUNT") != [(2,)] or self.query(lock_mode) != [("Shared",)]:
            raise TargetError(LOST_TRANSACTION)
        self.execute("COMMIT")

    def execute_script(self, sql: str) -> int:
        self._identity_inserts.update(options.identity_insert_tables(sql))
        return self.execute(sql)

    def end_dry_run(self) -> None:
        for option in options.DRY_RUNS:
            self.execute(f"SET {option}")

    def current_options(self) -> list[str]:
        [(order, first)] = self.query(
            "SELECT date_format, @@DATEFIRST FROM sys.dm_exec_sessions WHERE session_id = @@SPID"
        )
        return [f"SET {option}" for option in (*options.INITIAL, f"DATEFORMAT {order}", f"DATEFIRST {first}")]

    def restore_options(self, statements: list[str]) -> None:
        super().restore_options(statements)
        self._set_required_options()
        while self._identity_inserts:
            table = self._identity_inserts.pop()
            # The script may have dropped the table since.
            if self.query("SELECT 1 FROM sys.columns WHERE object_id = OBJECT_ID(?) AND is_identity = 1", table):
                self.execute(f"SET IDENTITY_INSERT {table} OFF")

    def backends(self) -> Backends:
        return backends_of(self)

    def quote(self, name: str) -> str:
        return quote(name)

    def copy_into(self, table: TableName, source: str) -> None:
        self.execute(f"SELECT * INTO {self.relation(table)} FROM {source}")

    def stored(self, staged: str, kind: SqlType) -> str:
        return f"CAST({staged} AS {kind})" if kind.name in ("time", "xml", "char", "nchar", "binary") else staged

    def byte_length(self, value: str, kind: SqlType) -> str:
        return f"DATALENGTH({self.comparable(value, kind)})"

    def comparable(self, value: str, kind: SqlType) -> str:
        """The server cannot compare or group these types as they are."""
        is_bytes = kind.name in ("image", "geography", "geometry")
        like = "varbinary" if is_bytes else {"text": "varchar", "ntext": "nvarchar", "xml": "nvarchar"}.get(kind.name)
        return f"CAST({value} AS {like}(max))" if like else value

    def same_or_both_null(self, left: str, right: str, kind: SqlType) -> str:
        """Babelfish cannot hash an OR, so an equality that the OR implies is added for it."""
        exact = f"({left} = {right} OR {left} IS NULL AND {right} IS NULL)"
        if kind.is_clr or not (filler := _FILLERS.get(kind.family)):
            return exact
        return f"({exact} AND ISNULL({left}, {filler}) = ISNULL({right}, {filler}))"

    def differs(self, old: str, new: str, kind: SqlType) -> str:
        """Text is compared as bytes, since a change of letter case or of trailing blanks is a change."""
        form = {
            "text": "CAST(CAST({} AS nvarchar(max)) AS varbinary(max))",
            "datetimeoffset": "CAST({} AS varchar(40))",
            "binary": "CAST({} AS varbinary(max))",
        }.get("binary" if kind.is_clr else kind.family, "{}")
        unequal = f"{form.format(old)} <> {form.format(new)}"
        if kind.family in ("text", "binary"):  # Even bytes compare as if they were padded with zeros.
            unequal += f" OR DATALENGTH({form.format(old)}) <> DATALENGTH({form.format(new)})"
        return f"({unequal} OR {old} IS NULL AND {new} IS NOT NULL OR {old} IS NOT NULL AND {new} IS NULL)"

    def first(self, count: int, select: str) -> str:
        return f"SELECT TOP {count} {select.removeprefix('SELECT ')}"

    def has_triggers(self, table: TableName) -> bool:
        enabled = "SELECT 1 FROM sys.triggers WHERE parent_id = OBJECT_ID(?) AND is_disabled = 0"
        return bool(self.query(enabled, self.relation(table)))

    def close(self) -> None:
        with suppress(pyodbc.Error):
            self.raw.close()

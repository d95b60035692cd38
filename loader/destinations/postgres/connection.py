"""A psycopg connection, with its errors turned into ours."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from loader.catalog import SqlType, TableName
from loader.destinations.postgres.backends import PostgresBackends
from loader.destinations.sql import portable
from loader.destinations.sql.backends import Backends, Waiting
from loader.destinations.sql.connection import Connection
from loader.errors import ConfigError, ConnectionLost, MissingDatabase, TargetError, TransientError

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise ConfigError("PostgreSQL needs psycopg. Install it with: pip install 'psycopg[binary]'") from None

_LOCK_TIMEOUT = "55P03"
_TRANSIENT_STATES = ("40001", "40P01", _LOCK_TIMEOUT)  # The first two are a serialization failure and a deadlock.
_LOST_STATES = ("08", "57P")
_NO_DATABASE = 'FATAL: database "'
_ADVICE = {
    "password": "Check the user name and password in the target.",
    _NO_DATABASE: "If it is yet to be made, add --create-database.",
    'FATAL: role "': "Check the user name in the target.",
}
_LONGEST_NAME = 63
# The options that change what the loader's statements do. Others, such as work_mem, stay as a script set them.
_OPTIONS = (
    *("client_encoding", "standard_conforming_strings", "session_authorization", "role", "search_path", "TimeZone"),
    *("DateStyle", "IntervalStyle", "extra_float_digits", "bytea_output", "row_security", "lock_timeout"),
    *("statement_timeout", "idle_in_transaction_session_timeout", "default_transaction_read_only"),
    "default_transaction_isolation",
)


def keywords(url: str) -> dict[str, Any]:
    try:
        return conninfo_to_dict(url)
    except psycopg.Error:  # Its message quotes the URL, with the password.
        raise ConfigError("The target is not a valid postgresql:// URL. In a password, write % as %25.") from None


@contextmanager
def translated(connecting: bool = False) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        state, text = error.sqlstate or "", error.diag.message_primary or " ".join(str(error).split())
        if connecting and (advice := next((_ADVICE[cause] for cause in _ADVICE if cause in text), None)):
            refusal = MissingDatabase if _NO_DATABASE in text else TargetError
            raise refusal(f"PostgreSQL: {text.rstrip('.')}. {advice}") from None
        if state == "42501":
            text += ". The user must own the tables, and have CREATE on their schema"
        if text.startswith("could not create unique index"):  # The server's detail has the values, which may be secret.
            text += ", because several rows have the same key"
        lost = state.startswith(_LOST_STATES) or (not state and isinstance(error, psycopg.OperationalError))
        kind = ConnectionLost if lost else TransientError if state in _TRANSIENT_STATES else TargetError
        failure = kind(f"PostgreSQL: {text}")
        failure.is_lock_timeout = state == _LOCK_TIMEOUT
        raise failure from None


class PostgresConnection(Connection):
    dialect = "postgres"
    default_schema = "public"
    bytes_form = 'CAST({} AS text) COLLATE "C"'
    insert_form = "INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE {select}"

    def __init__(self, url: str, timeout: float, **overrides: str) -> None:
        self.url, self.timeout, self._overrides = url, timeout, overrides
        self.identity, self.waiting = url, Waiting()
        defaults = {"application_name": "devdb-loader", "connect_timeout": max(2, round(min(timeout, 15)))}
        # Without these, one connection that stops carrying data would be waited on for ever.
        defaults |= {"tcp_user_timeout": round(timeout * 2000), "keepalives_idle": max(1, round(timeout))}
        with translated(connecting=True):
            self.raw = psycopg.connect(
                autocommit=True,
                prepare_threshold=None,
                cursor_factory=psycopg.RawCursor,
                **{**defaults, **keywords(url), "client_encoding": "UTF8", **overrides},
            )
        self.execute(f"SET lock_timeout = {round(timeout * 1000)}; SET standard_conforming_strings = on")
        # A killed run's statement would otherwise go on, and keep its locks. Not every server can do this.
        with suppress(TargetError):
            self.execute("SET client_connection_check_interval = 500")

    def another(self) -> "PostgresConnection":
        return PostgresConnection(self.url, self.timeout, **self._overrides)

    def backends(self) -> Backends:
        return PostgresBackends(self, self.raw.info.server_version)

    def _run(self, sql: str, parameters: tuple[Any, ...]) -> psycopg.Cursor[tuple[Any, ...]]:
        for number in range(1, len(parameters) + 1):
            sql = sql.replace("?", f"${number}", 1)
        with self.waiting, translated():
            return self.raw.execute(sql.encode(), parameters or None)

    def execute(self, sql: str, *parameters: Any) -> int:
        return max(0, self._run(sql, parameters).rowcount)

    def query(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        with translated():
            return self._run(sql, parameters).fetchall()

    def quote(self, name: str) -> str:
        if len(name.encode()) > _LONGEST_NAME:  # The server would silently shorten it.
            raise TargetError(f"the name {name} is longer than PostgreSQL's {_LONGEST_NAME} bytes")
        return super().quote(name)

    def in_transaction(self) -> bool:
        return self.raw.info.transaction_status != psycopg.pq.TransactionStatus.IDLE

    def current_options(self) -> list[str]:
        setting = "format('SELECT pg_catalog.set_config(%L, %L, false)', name, current_setting(name))"
        return [
            statement for (statement,) in self.query(f"SELECT {setting} FROM unnest(?::text[]) AS name", [*_OPTIONS])
        ]

    def only(self, name: TableName) -> str:
        """A partitioned table is named whole, because its partitions are its rows."""
        relation = self.relation(name)
        query = "SELECT 1 FROM pg_class WHERE oid = to_regclass(?) AND relkind = 'p'"
        partitioned = self.remembered(("partitioned", relation), lambda: self.query(query, relation))
        return relation if partitioned else f"ONLY {relation}"

    def has_triggers(self, table: TableName) -> bool:
        enabled = (
            "SELECT 1 FROM pg_trigger, to_regclass(?) AS own WHERE NOT tgisinternal AND tgenabled IN ('O', 'A') "
            "AND (tgrelid = own OR tgrelid IN (SELECT relid FROM pg_partition_tree(own)))"
        )
        return bool(self.query(enabled, self.relation(table)))

    def comparable(self, value: str, kind: SqlType) -> str:
        """A domain over an enum has no = of its own."""
        return f"CAST({value} AS {self.staged_type(kind)})" if kind.is_opaque else portable.comparable(value, kind)

    def same_or_both_null(self, left: str, right: str, kind: SqlType) -> str:
        """The server cannot hash IS NOT DISTINCT FROM. It can hash arrays, in which NULL equals NULL.

        Their types must be the same. Each CASE gives its value the common type, and the planner then removes it.
        """
        ours, theirs = (f"ARRAY[CASE WHEN {first} THEN {left} ELSE {right} END]" for first in ("true", "false"))
        # If the value is itself an array, a NULL one would pass for an empty one.
        return (
            f"({ours} = {theirs} AND ({left} IS NULL) = ({right} IS NULL))" if kind.is_opaque else f"{ours} = {theirs}"
        )

    def staged_type(self, kind: SqlType) -> str:
        """A type in which values compare as they do in the table. A domain is staged as its base type."""
        if kind.native and kind.is_opaque:
            return kind.native.name
        return "numeric" if kind.is_number_as_text else portable.type_name(kind)

    def reloadable(self, value: str, kind: SqlType) -> str:
        return f"CAST({value} AS text)" if kind.is_opaque else value

    def close(self) -> None:
        self.raw.close()

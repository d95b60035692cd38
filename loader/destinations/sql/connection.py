"""One database connection. It also builds the small pieces of SQL, such as quoting, that differ between databases."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

from loader.catalog import SqlType, TableName
from loader.catalog.ddl import standard_quote
from loader.catalog.dialects import Dialect
from loader.catalog.model import DEFAULT_SCHEMA, OwnRows, Selection
from loader.destinations.sql.backends import Backends, Waiting
from loader.errors import TargetError

T = TypeVar("T")

DEFAULTS = (
    "SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, COLUMN_DEFAULT FROM INFORMATION_SCHEMA.COLUMNS "
    "WHERE COLUMN_DEFAULT IS NOT NULL"
)
LOST_TRANSACTION = "it ended the table's transaction, or left one of its own open. Put it around the whole run"


class Connection(ABC):
    dialect: Dialect
    default_schema = DEFAULT_SCHEMA
    count_function = "COUNT"
    insert_form = "INSERT INTO {table} ({columns}) {select}"
    bytes_form = "{}"  # This makes text compare byte for byte.
    identity = ""  # It tells one target from another, and may hold a password.
    waiting = Waiting()  # A connection to a server has one of its own.

    @abstractmethod
    def execute(self, sql: str, *parameters: Any) -> int:
        """Runs one statement, with `?` for parameters, and returns the rows affected. Raises TargetError."""

    @abstractmethod
    def query(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def another(self) -> "Connection":
        """A second connection to the same database, with transactions of its own."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def current_options(self) -> list[str]:
        """Statements that put the session's options back as they are at present."""

    @cached_property
    def _facts(self) -> dict[Hashable, Any]:
        return {}

    def remembered(self, fact: Hashable, read: Callable[[], T]) -> T:
        """A fact about the catalog, which is read once until `forget` is called."""
        if fact not in self._facts:
            self._facts[fact] = read()
        found: T = self._facts[fact]
        return found

    def forget(self) -> None:
        """Is called when a script or a rollback may have changed the catalog."""
        self._facts.clear()

    def restore_options(self, statements: list[str]) -> None:
        for statement in statements:
            self.execute(statement)

    def execute_script(self, sql: str) -> int:
        """Runs one batch of a user's script."""
        return self.execute(sql)

    def end_dry_run(self) -> None:  # noqa: B027, as only SQL Server has such options
        """Makes the server run statements again, if a script told it only to parse them."""

    def database(self) -> str:
        return str(self.query("SELECT current_database()")[0][0])

    def use(self, database: str) -> None:
        if self.database() != database:
            self.execute(f"USE {self.quote(database)}")

    def backends(self) -> Backends | None:
        """Returns None for a database that has no server."""
        return None

    def quote(self, name: str) -> str:
        return standard_quote(name)

    def schema(self, name: str) -> str:
        """The database's own name for one of the catalog's schemas."""
        return self.default_schema if name.lower() == DEFAULT_SCHEMA else name

    def table_name(self, schema: str, name: str) -> TableName:
        return TableName(DEFAULT_SCHEMA if schema == self.default_schema else schema, name)

    def relation(self, name: TableName) -> str:
        return f"{self.quote(self.schema(name.schema))}.{self.quote(name.name)}"

    def only(self, name: TableName) -> str:
        """Names a table's own rows, for FROM, JOIN, UPDATE, DELETE and TRUNCATE. It leaves out tables that inherit."""
        return self.relation(name)

    def names(self, columns: Iterable[str], alias: str = "") -> str:
        return ", ".join(f"{alias}{'.' if alias else ''}{self.quote(name)}" for name in columns)

    def select_all(self, what: TableName | str) -> str:
        if isinstance(what, Selection):
            return what.sql(self.only(what), self.quote)
        if isinstance(what, OwnRows):
            return f"SELECT * FROM {self.only(what)}"
        return f"SELECT * FROM {self.relation(what)}" if isinstance(what, TableName) else what

    def insert(self, table: TableName, columns: Iterable[str], select: str) -> str:
        return self.insert_form.format(table=self.relation(table), columns=self.names(columns), select=select)

    def update(self, table: TableName, values: Mapping[str, str], source: str, where: str) -> str:
        changes = ", ".join(f"{name} = {value}" for name, value in values.items())
        return f"UPDATE {self.only(table)} SET {changes} FROM {source} WHERE {where}"

    def copy_into(self, table: TableName, source: str) -> None:
        """Creates a table that holds the rows of `source`."""
        self.execute(f"CREATE TABLE {self.relation(table)} AS SELECT * FROM {source}")

    def stored(self, staged: str, kind: SqlType) -> str:
        """A staged value in its column's own type."""
        return staged

    def reloadable(self, value: str, kind: SqlType) -> str:
        """A staged value in a form that loads again. As Python's types, times would lose a seventh digit."""
        return f"CAST({self.stored(value, kind)} AS varchar(40))" if kind.name in ("time", "datetime2") else value

    def byte_length(self, value: str, kind: SqlType) -> str:
        """The rough size of a text or binary value."""
        return f"octet_length(CAST({value} AS text))"

    def comparable(self, value: str, kind: SqlType) -> str:
        """A value in the form in which keys are compared."""
        return value

    def same(self, left: str, right: str, kind: SqlType, nulls: bool = False) -> str:
        """With `nulls`, NULL matches NULL. Ask for that only where one occurs, as it may keep an index from use."""
        left, right = self.comparable(left, kind), self.comparable(right, kind)
        return self.same_or_both_null(left, right, kind) if nulls else f"{left} = {right}"

    def same_or_both_null(self, left: str, right: str, kind: SqlType) -> str:
        """The database must be able to hash or sort by this condition, or a join compares every pair of rows."""
        return f"({left} IS NOT DISTINCT FROM {right})"

    def has_triggers(self, table: TableName) -> bool:
        """Whether the table has a trigger that is enabled at present."""
        return False

    def defaults_of(self, table: TableName) -> dict[str, str]:
        """The table's defaults as the database spells them, by column."""
        rows = self.query(f"{DEFAULTS} AND TABLE_NAME = ?", table.name)
        return {column: default for *owner, column, default in rows if self.table_name(*owner) == table}

    def differs(self, old: str, new: str, kind: SqlType) -> str:
        """Text is compared as bytes, since the column's collation may ignore a change of letter case."""
        if kind.family == "text" and not kind.is_number_as_text:
            old, new = (self.bytes_form.format(self.comparable(value, kind)) for value in (old, new))
        return f"{old} IS DISTINCT FROM {new}"

    def first(self, count: int, select: str) -> str:
        return f"{select} LIMIT {count}"

    def count(self, relation: str) -> int:
        return int(self.query(f"SELECT {self.count_function}(*) FROM {relation}")[0][0])

    @contextmanager
    def same_transaction(self) -> Iterator[None]:
        """Raises unless the transaction that is open on entry is still the one that is open on leaving."""
        before = self.query("SELECT txid_current()")
        yield
        if self.query("SELECT txid_current()") != before:
            raise TargetError(LOST_TRANSACTION)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN TRANSACTION")
        try:
            yield
        except BaseException:
            self.forget()
            with suppress(TargetError):  # The server may already have rolled back, or gone away.
                self.execute("ROLLBACK")
            raise
        try:
            self.execute("COMMIT")
        except TargetError:
            self.forget()
            raise

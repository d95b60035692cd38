"""Tables, columns and keys. Names compare without regard to case, as in SQL Server."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

from loader.catalog.types import SqlType
from loader.errors import ConfigError, suggest

DEFAULT_SCHEMA = "dbo"
BinaryFormat = Literal["base64", "hex"]
KeyMatching = Literal["exact", "loose"]


@dataclass(frozen=True, eq=False)
class TableName:
    schema: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "TableName":
        """Parses `Name` or `schema.Name`."""
        schema, dot, name = text.partition(".")
        return cls(schema, name) if dot else cls(DEFAULT_SCHEMA, text)

    @property
    def key(self) -> tuple[str, str]:
        return self.schema.lower(), self.name.lower()

    @property
    def qualified(self) -> str:
        return f"{self.schema}.{self.name}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TableName) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        return self.name if self.schema.lower() == DEFAULT_SCHEMA else self.qualified


class OwnRows(TableName):
    """Names a table that is to be read without the rows of the tables that inherit from it."""


@dataclass(frozen=True, eq=False)
class Selection(OwnRows):
    """Names some columns, or all if none is given, of those of a table's own rows that meet any `condition`."""

    columns: tuple[str, ...]
    condition: str = field(default="", repr=False)

    def sql(self, relation: str, quote: Callable[[str], str]) -> str:
        select = f"SELECT {', '.join(map(quote, self.columns)) or '*'} FROM {relation}"
        return f"{select} WHERE {self.condition}" if self.condition else select


@dataclass(frozen=True)
class ColumnRules:
    """The user's settings for reading one column."""

    REMEDIES: ClassVar = ("null_if", "remove_nul", "trim", "ignore", "match_keys")

    date_format: str | Sequence[str] | None = None
    truncate: bool = False
    null_if_out_of_range: bool = False
    binary_format: BinaryFormat | None = None
    # The remedies, which are applied as a source is read. None leaves the choice to the table.
    null_if: tuple[str, ...] | None = None
    remove_nul: bool | None = None
    trim: bool | None = None
    ignore: bool | None = None
    match_keys: KeyMatching | None = None
    first_year: int | None = None

    def __post_init__(self) -> None:
        if self.null_if is not None:
            markers = [self.null_if] if isinstance(self.null_if, str) else self.null_if
            object.__setattr__(self, "null_if", tuple(markers))
        if isinstance(self.date_format, list):  # Columns are hashed.
            object.__setattr__(self, "date_format", tuple(self.date_format) or None)

    @property
    def date_formats(self) -> tuple[str, ...]:
        return (
            (self.date_format,)
            if isinstance(self.date_format, str) and self.date_format
            else tuple(self.date_format or ())
        )

    @property
    def null_if_has_digits(self) -> bool:
        """Only a number or a date has other spellings, so a marker with no digit can be compared as it is written."""
        return any(map(str.isdigit, "".join(self.null_if or ())))

    @property
    def remedies(self) -> dict[str, Any]:
        """The remedies that are set, whether on or off."""
        return {name: value for name in self.REMEDIES if (value := getattr(self, name)) is not None}

    def mends_unlike(self, other: "ColumnRules") -> bool:
        """Whether these rules set a remedy differently than `other` does."""
        theirs = {"match_keys": "exact"} | other.remedies
        return any((value or None) != (theirs.get(name) or None) for name, value in self.remedies.items())

    def reads_unlike(self, other: "ColumnRules") -> bool:
        """Whether these rules set a date format, a binary format or a remedy that differs from the one in `other`."""
        if self.mends_unlike(other):
            return True
        same_dates = self.date_format in (None, other.date_format) and self.first_year in (None, other.first_year)
        return not (same_dates and self.binary_format in (None, other.binary_format))


@dataclass(frozen=True)
class Column:
    name: str
    type: SqlType
    nullable: bool = True
    default: str | None = None
    identity: tuple[int, int] | None = None  # seed and step
    computed: str | None = None  # a computed column's definition, after AS
    generated: bool = False  # rowversion and period columns
    collation: str | None = None
    code_page: int | None = None
    rules: ColumnRules = ColumnRules()
    narrow: SqlType | None = None  # the target's type, where `type` is wider so that transforms see every digit

    @property
    def writable(self) -> bool:
        return self.computed is None and not self.generated

    @property
    def optional(self) -> bool:
        """Whether the database supplies the value when no record has it."""
        return self.identity is not None or (not self.nullable and self.default is not None)

    def loose(self, name: str | None = None) -> "Column":
        """Returns a copy that allows NULL and has no identity or default, under a new name if one is given."""
        return replace(self, name=name or self.name, nullable=True, identity=None, default=None)


@dataclass(frozen=True)
class Index:
    """An index, or the primary key or unique constraint that it enforces."""

    name: str | None
    columns: tuple[str, ...]
    kind: Literal["primary key", "unique", "unique index", "index"] = "index"
    clustered: bool = False
    descending: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    where: str | None = None
    columnstore: bool = False
    enabled: bool = True
    nulls_distinct: bool = False  # whether a key with a NULL is never a duplicate, unlike in SQL Server

    @property
    def is_constraint(self) -> bool:
        return self.kind in ("primary key", "unique")

    def __str__(self) -> str:
        kind = "unique key" if self.kind == "unique" else self.kind
        return " ".join(filter(None, [kind, self.name, f"({', '.join(self.columns)})"]))


@dataclass(frozen=True)
class ForeignKey:
    name: str | None
    columns: tuple[str, ...]
    parent: TableName
    parent_columns: tuple[str, ...]
    on_delete: str = "NO ACTION"
    on_update: str = "NO ACTION"
    enabled: bool = True
    trusted: bool = True
    not_for_replication: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, ["foreign key", self.name, f"({', '.join(self.columns)})"]))


@dataclass(frozen=True)
class Table:
    name: TableName
    columns: tuple[Column, ...]
    indexes: tuple[Index, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    checks: tuple[tuple[str | None, str], ...] = ()  # name and condition
    unusable: str = ""  # why no run can load this table, if none can
    partition_of: tuple[TableName, ...] = ()  # the partitioned tables, at every level, that hold its rows too
    irreplaceable: str = ""  # why it can only be appended to or merged into, if that is so
    unwritable: str = ""  # why no run can write to this table, though it can be read

    @property
    def writable(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.writable)

    @property
    def primary_key(self) -> tuple[str, ...]:
        return next((index.columns for index in self.indexes if index.kind == "primary key"), ())

    @property
    def unique_keys(self) -> list[Index]:
        """The unique keys that every target can check: enabled, unfiltered, and on writable columns only."""
        return [
            index
            for index in self.indexes
            if index.kind != "index" and index.enabled and not index.where and self.stores(index.columns)
        ]

    def stores(self, names: Iterable[str]) -> bool:
        """Whether all these columns are ones that the loader writes."""
        return all(self.column(name).writable for name in names)

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name.lower(): column for column in self.columns}

    def column(self, name: str) -> Column:
        return self._by_name.get(name.lower()) or find_column(self.columns, name, str(self.name))


def find_column(columns: Iterable[Column], name: str, owner: str, advice: str = "") -> Column:
    """`advice` ends the error if no column has a similar name."""
    by_name = {column.name.lower(): column for column in columns}
    if name.lower() not in by_name:
        raise ConfigError(f"{owner} has no column {name}.{suggest(name, (c.name for c in by_name.values())) or advice}")
    return by_name[name.lower()]


@dataclass
class Catalog:
    tables: dict[TableName, Table] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    code_page: int | None = None  # what the target gives to the varchar columns of a new table
    loses: frozenset[str] = frozenset({"seventh digit", "offset"})  # the parts of a time that the target drops

    def add(self, table: Table) -> None:
        self.tables[table.name] = table

    def __iter__(self) -> Iterator[Table]:
        return iter(self.tables.values())

    def matches(self, name: str) -> list[Table]:
        """Returns the tables that a user could mean by `Name` or `schema.Name`."""
        qualified = [TableName(name[:at], name[at + 1 :]) for at, letter in enumerate(name) if letter == "."]
        for spellings in (qualified, [TableName(DEFAULT_SCHEMA, name)]):
            if found := [self.tables[spelling] for spelling in spellings if spelling in self.tables]:
                return found
        wanted = name.lower()
        return [table for table in self.tables.values() if table.name.name.lower() == wanted]

    def find(self, name: str) -> Table:
        if len(found := self.matches(name)) > 1:
            raise ConfigError(f"{name} could be {' or '.join(table.name.qualified for table in found)}.")
        if found:
            return found[0]
        raise ConfigError(f"There is no table {name}.{suggest(name, (str(t.name) for t in self))}")

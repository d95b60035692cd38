"""The tables that PostgreSQL or DuckDB already holds, described by SQL Server's types plus any native limits."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from loader.catalog import MAX, Catalog, Column, SqlType, Table, TableName
from loader.catalog.ddl import standard_quote
from loader.catalog.model import DEFAULT_SCHEMA
from loader.catalog.types import NativeType
from loader.contracts import OWN_PREFIX
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.portable import type_name

TARGETS_DEFAULT = "(defined in the target)"

_ALIKE = {
    "boolean": "bit",
    "smallint": "smallint",
    "integer": "int",
    "bigint": "bigint",
    "double": "float",
    "double precision": "float",
    "real": "real",
    "float": "real",
    "date": "date",
    "uuid": "uniqueidentifier",
}
_TIMES = {
    "time": "time",
    "time without time zone": "time",
    "timestamp": "datetime2",
    "timestamp without time zone": "datetime2",
    "timestamp with time zone": "datetimeoffset",
}
_COARSE_TIMESTAMPS = {"timestamp_s": 0, "timestamp_ms": 3}
# Each is carried in a SQL Server type that can hold it. For the widest two, a value of 39 digits is refused.
_INTEGERS = {
    "tinyint": (SqlType("smallint"), -(2**7), 2**7 - 1),
    "utinyint": (SqlType("tinyint"), 0, 2**8 - 1),
    "usmallint": (SqlType("int"), 0, 2**16 - 1),
    "uinteger": (SqlType("bigint"), 0, 2**32 - 1),
    "ubigint": (SqlType.of("decimal", 38), 0, 2**64 - 1),
    "hugeint": (SqlType.of("decimal", 38), -(2**127), 2**127 - 1),
    "uhugeint": (SqlType.of("decimal", 38), 0, 2**128 - 1),
}
NANOSECONDS = NativeType(
    "timestamp_ns",
    limits=(
        (datetime(1677, 9, 22) - datetime.min) // timedelta(microseconds=1) * 10,
        (datetime(2262, 4, 11, 23, 47, 16, 854775) - datetime.min) // timedelta(microseconds=1) * 10 + 8,
    ),
)


def sql_type(data_type: str, spelled: str) -> SqlType:
    """`data_type` is the type's name as information_schema gives it, and `spelled` has its sizes too."""
    name = data_type.lower()
    sized = re.search(r"\((\d+)(?:,(-?\d+))?\)", spelled)
    size, scale = (int(sized[1]), int(sized[2] or 0)) if sized else (None, 0)
    if name in _ALIKE:
        return SqlType.of(_ALIKE[name])
    if name in _TIMES:
        # Six digits are all that these targets hold, so they stand for seven, as in a table that we made.
        return SqlType.of(_TIMES[name], 7 if size is None or size >= 6 else size)
    if name in _COARSE_TIMESTAMPS:
        return SqlType.of("datetime2", _COARSE_TIMESTAMPS[name])
    if name == NANOSECONDS.name:
        return replace(SqlType.of("datetime2"), native=NANOSECONDS)
    if name in _INTEGERS:
        carrier, low, high = _INTEGERS[name]
        return replace(carrier, native=NativeType(name, limits=(low, high)))
    if re.fullmatch(r"numeric|decimal\([\d,]+\)", name):
        if size is not None and 0 <= scale <= size <= 38:
            return SqlType.of("decimal", size, scale)
        digits = None if size is None else (size, scale)
        return SqlType("nvarchar", MAX, native=NativeType(spelled, is_numeric=True, digits=digits))
    if name in ("text", "varchar", "character varying", "character"):
        padded = name == "character"
        native = NativeType(spelled, characters=size, is_padded=padded) if size or padded else None
        if size and size <= 4000:
            return SqlType("nchar" if padded else "nvarchar", size, native=native)
        return SqlType("nvarchar", MAX, native=native)
    if name in ("blob", "bytea"):
        return SqlType("varbinary", MAX)
    return SqlType(f"native {name}", native=NativeType(spelled))


def catalog_of(db: Connection, tables: Mapping[tuple[str, str], Sequence[Column]]) -> Catalog:
    """`tables` is keyed by schema and name, as the database spells them.

    Our names ignore case, and `dbo` means the default schema. A table that we could mistake for another is
    marked as unusable, which stops only a run that would load it.
    """
    spellings: dict[TableName, list[tuple[str, str]]] = {}
    for schema, name in tables:
        if not name.startswith(OWN_PREFIX):
            spellings.setdefault(db.table_name(schema, name), []).append((schema, name))
    catalog = Catalog()
    for table, found in spellings.items():
        columns = tuple(tables[found[0]])
        catalog.add(Table(table, columns, unusable=_why_unusable(db, found, columns)))
    return catalog


def _why_unusable(db: Connection, spellings: Sequence[tuple[str, str]], columns: Sequence[Column]) -> str:
    shown = " and ".join(".".join(map(standard_quote, spelling)) for spelling in spellings)
    dbo_rule = f"the loader takes the schema {DEFAULT_SCHEMA} to mean {db.default_schema}"
    in_dbo = any(schema.lower() == DEFAULT_SCHEMA for schema, _ in spellings)
    if len(spellings) > 1:
        cause = dbo_rule if in_dbo else "the loader's names ignore letter case"
        return f"the target has both {shown}, and {cause}. Rename one of them"
    if in_dbo:
        return f"the target has it as {shown}, but {dbo_rule}. Move it, or rename that schema"
    if not any(column.writable for column in columns):
        return "it has no column that takes a value"
    counts = Counter(column.name.lower() for column in columns)
    if alike := [standard_quote(column.name) for column in columns if counts[column.name.lower()] > 1]:
        return f"it has the columns {' and '.join(alike)}, and the loader's names ignore letter case. Rename one"
    return ""


def has_our_types(columns: Iterable[Column]) -> bool:
    """Whether the loader could have created these live columns."""

    def is_ours(kind: SqlType) -> bool:
        if kind.family in ("time", "datetime", "datetimeoffset") and kind.scale < 7:
            return False
        return kind.native is None or (kind.native.is_padded and not kind.native.characters)

    return all(is_ours(column.type) for column in columns)


def is_made_from(live: Table, described: Table) -> bool:
    def shape(table: Table) -> list[tuple[str, str, bool]]:
        return [(c.name, type_name(c.type), c.nullable) for c in table.writable]

    return shape(live) == shape(described) and has_our_types(live.writable)


def _narrower(live: SqlType, declared: SqlType) -> SqlType:
    """The declared type, under the target's own rules, unless the target's type is the stricter."""
    if live.family == "other":
        return declared
    if live.family in ("time", "datetime", "datetimeoffset") and live.scale < declared.scale:
        return live
    if live.name == "nchar" and (declared.name, declared.length) == ("nvarchar", live.length):
        return live
    says_no_more = declared.is_padded and live.native and not live.native.characters
    return replace(declared, native=None if says_no_more else live.native, validator=live.validator)


def refine(live: Table, described: Table | None) -> Table:
    """Puts back the widths, ranges and code pages that the T-SQL gave to columns which still agree with it."""
    known = {column.name.lower(): column for column in described.columns} if described else {}

    def refined(column: Column) -> Column:
        origin = known.get(column.name.lower())
        if origin is None or not origin.writable or type_name(origin.type) != type_name(column.type):
            return column
        if column.type.is_number_as_text or column.type.is_opaque:
            return column
        if column.type.length > 0 and not 0 < origin.type.length <= column.type.length:
            return column  # The target's own width is the narrower one.
        # A default that the target lacks is kept, so that the load can say why it cannot use it.
        default = origin.default or column.default
        return replace(
            column,
            type=_narrower(column.type, origin.type),
            code_page=origin.code_page,
            default=default,
            identity=column.identity or origin.identity,
        )

    # The loader creates its tables without their computed columns, but an extract may still hold their values.
    # They are put back in their places, since a file without a header goes by the order.
    present, before = {column.name.lower() for column in live.columns}, ""
    following: dict[str, list[Column]] = {}  # by the live column that they come after
    for name, column in known.items():
        if name in present:
            before = name
        elif not column.writable:
            following.setdefault(before, []).append(column)
    columns = following.pop("", [])
    for column in live.columns:
        columns += [refined(column), *following.pop(column.name.lower(), ())]
    return replace(live, columns=tuple(columns))

"""SQL Server's types and defaults in the standard SQL that DuckDB and PostgreSQL share."""

import re
from collections.abc import Iterable

from loader.catalog import Column, SqlType
from loader.contracts import Staged
from loader.destinations.sql.connection import Connection
from loader.errors import DataError

_BY_NAME = {
    "bit": "boolean",
    "tinyint": "smallint",
    "smallint": "smallint",
    "int": "integer",
    "bigint": "bigint",
    "float": "double precision",
    "real": "real",
}
_BY_FAMILY = {
    "date": "date",
    "time": "time",
    "datetime": "timestamp",
    "datetimeoffset": "timestamptz",
    "binary": "bytea",
    "uuid": "uuid",
}

_CLOCKS = {
    "CURRENT_TIMESTAMP": ("getdate()", "sysdatetime()", "sysdatetimeoffset()", "current_timestamp"),
    "timezone('UTC', CURRENT_TIMESTAMP)": ("getutcdate()", "sysutcdatetime()"),
}
_LITERALS = {
    "bit": r"[01]|true|false",
    "integer": r"-?\d+",
    "decimal": r"-?(\d+\.?\d*|\.\d+)",
    "float": r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?",
    "date": r"\d{4}-\d\d-\d\d",
    "time": r"\d\d:\d\d(:\d\d(\.\d{1,6})?)?",
    "datetime": r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?",
    "datetimeoffset": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6})?[-+]\d\d:\d\d",
    "text": r"[^\0]*",
    "uuid": r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}


def type_name(sql_type: SqlType) -> str:
    if sql_type.family == "decimal":
        return f"numeric({sql_type.precision},{sql_type.scale})"
    return _BY_NAME.get(sql_type.name) or _BY_FAMILY.get(sql_type.family, "text")


def comparable(value: str, kind: SqlType) -> str:
    """A value as keys compare it. We store `char` unpadded, and SQL Server ignores its trailing blanks."""
    return f"rtrim({value}, ' ')" if kind.is_padded else value


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def default_value(column: Column) -> str | None:
    """Translates a default that is a constant, the clock or a new GUID. Returns None for any other."""
    text, family = (column.default or "").strip(), column.type.family
    while inner := re.fullmatch(r"\((.*)\)|CONVERT\([^,()]+,(.*)\)|CAST\((.*) AS [^()]+\)", text, re.I | re.S):
        text = (inner[1] or inner[2] or inner[3] or "").strip()
    text, value = re.sub(r"^-\s*\(([\d.]+)\)$", r"-\1", text), None
    if text.lower() in ("newid()", "newsequentialid()") and family in ("uuid", "text"):
        value = "gen_random_uuid()"
    elif column.type.has_date:
        value = next((sql for sql, calls in _CLOCKS.items() if text.lower() in calls), None)
    if constant := re.fullmatch(r"N?'((?:[^']|'')*)'|(-?[\d.]+(?:e[-+]?\d+)?)", text, re.I):
        text = (constant[2] or constant[1]).replace("''", "'")
        if family in ("date", "datetime"):
            text = re.sub(r"^(\d{4})(\d\d)(\d\d)\b", r"\1-\2-\3", "19000101" if text in ("", "0") else text)
            text = re.sub(r"(\.\d{6})\d$", r"\1", text)
            text = re.sub(r"^(\d\d)/\1/(\d{4})\b", r"\2-\1-\1", text)  # Day and month are equal, so any order will do.
        elif family in ("bit", "integer", "float"):
            text = text or "0"
        too_long = family == "text" and 0 < column.type.length < len(text.rstrip(" "))
        if family in _LITERALS and re.fullmatch(_LITERALS[family], text, re.I) and not too_long:
            value = literal(text)
    return value and f"CAST({value} AS {type_name(column.type)})"


def column_definition(db: Connection, column: Column, nullable: bool = False, spelled: str | None = None) -> str:
    default = default_value(column)
    return (
        f"{db.quote(column.name)} {spelled or type_name(column.type)}"
        + ("" if nullable or column.nullable else " NOT NULL")
        + (f" DEFAULT {default}" if default else "")
    )


def require_defaults(staged: Staged, has_default: Iterable[str]) -> None:
    for name in sorted(staged.left_to_database.difference(has_default)):
        column = staged.table.column(name)
        if not column.identity and staged.rows:
            raise DataError(f"no record has {name}, and only SQL Server can work out its default, {column.default}")

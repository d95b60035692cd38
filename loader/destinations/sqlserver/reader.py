"""Streams the rows of a table or a query over ODBC, with every digit of SQL Server's times."""

import struct
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

from loader.catalog import TableName
from loader.destinations.sqlserver.address import Address
from loader.destinations.sqlserver.connection import SqlServerConnection, pyodbc

_TIME, _DATETIMEOFFSET = -154, -155
_START = datetime(1900, 1, 1)


def _timestamp(raw: bytes) -> str:
    """The driver hands over datetime and smalldatetime as they are stored, and the others as a C struct."""
    if len(raw) == 4:
        days, minutes = struct.unpack("<HH", raw)
        return (_START + timedelta(days, minutes=minutes)).isoformat()
    if len(raw) == 8:
        days, steps = struct.unpack("<iI", raw)
        return (_START + timedelta(days, milliseconds=(steps * 10 + 1) // 3)).isoformat()
    *fields, nanoseconds = struct.unpack_from("<6HI", raw)
    return "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:07}".format(*fields, nanoseconds // 100)


def _time(raw: bytes) -> str:
    *fields, nanoseconds = struct.unpack("<3H2xI", raw)
    return "{:02}:{:02}:{:02}.{:07}".format(*fields, nanoseconds // 100)


def _with_offset(raw: bytes) -> str:
    hours, minutes = struct.unpack_from("<2h", raw, 16)
    return f"{_timestamp(raw)}{'-' if min(hours, minutes) < 0 else '+'}{abs(hours):02}:{abs(minutes):02}"


def read(address: Address, what: TableName | str) -> Iterator[dict[str, Any]]:
    with closing(SqlServerConnection(address, 60, any_server=True)) as db, db.translated():
        if "msodbcsql" in db.raw.getinfo(pyodbc.SQL_DRIVER_NAME).lower():
            for code, convert in (
                (pyodbc.SQL_TYPE_TIMESTAMP, _timestamp),
                (_TIME, _time),
                (_DATETIMEOFFSET, _with_offset),
            ):
                db.raw.add_output_converter(code, lambda raw, convert=convert: raw and convert(raw))
        if isinstance(what, TableName):
            mark = db.raw.getinfo(pyodbc.SQL_IDENTIFIER_QUOTE_CHAR)
            in_default_schema = str(what) == what.name and "SQL Server" not in db.raw.getinfo(pyodbc.SQL_DBMS_NAME)
            parts = [what.name] if in_default_schema else [what.schema, what.name]
            what = "SELECT * FROM " + ".".join(mark + part.replace(mark, mark * 2) + mark for part in parts)
        cursor = db.raw.execute(what)
        while not cursor.description and cursor.nextset():
            pass
        names = [column[0] for column in cursor.description or ()]
        for row in cursor:
            yield dict(zip(names, row, strict=True))

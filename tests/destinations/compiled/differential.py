"""Checks the compiled encoders on random batches. scripts/fuzz runs this for longer, under the sanitizers.

SQL Server's must write the same bytes as native.py. PostgreSQL's rows must keep their values when psycopg reads them.
"""

import random
import struct
import sys
import time
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
from psycopg import adapters, pq

from loader.batches.columns import DAY, DAYS_TO_1900, LAST_TICK, UNIX_DAYS, arrow_type
from loader.batches.standard import to_standard
from loader.catalog import Column, SqlType, Table, TableName
from loader.catalog.collations import UTF8, codec_of
from loader.contracts import Stage
from loader.destinations.compiled import _rows
from loader.destinations.postgres.encoding import copy_encoder
from loader.destinations.sql.portable import type_name
from loader.destinations.sqlserver import encoding, native
from tests.support import columns_of

_SPELLED = """bit tinyint smallint int bigint real float decimal(1,1) money date time(7) time(3) datetime2(7)
datetime2(6) datetimeoffset(7) datetimeoffset(0) smalldatetime datetime uniqueidentifier varchar(900) varchar(max)
nvarchar(900) nvarchar(max) varbinary(900) varbinary(max)"""
TYPES = [columns_of(f"c {spelled}")[0].type for spelled in _SPELLED.split()]
_CODE_PAGES = (None, 437, 874, 932, 936, 949, 950, 1250, 1251, 1252, 1256, UTF8)
_ODD = '\x7f\x80\xa0éÿłЖشก€¥‾\u07ff\u0800東表ｱ한\ud7ff\ue000\uffff\U00010000🦊\U0010ffff"\\\n,'


def _between(rng, low, high):
    near_power = rng.choice((1, -1)) * rng.choice((2 ** rng.randrange(127), 10 ** rng.randrange(38)))
    value = rng.choice((low, high, 0, near_power, near_power - 1, rng.randint(low, high), rng.randint(-(10**6), 10**6)))
    return value if low <= value <= high else rng.randint(low, high)


def _text(rng, column):
    odd = _ODD
    if column.type.uses_code_page:
        odd = [character for character in odd if character.encode(codec_of(column.code_page or 1252), "ignore")]
    share, length = rng.choice((0, 0.05, 0.5, 1)), rng.randrange(rng.choice((3, 20, 70)))
    return "".join(rng.choice(odd) if rng.random() < share else chr(rng.randrange(32, 127)) for _ in range(length))


def _value(rng, column):
    kind = column.type
    match kind.family:
        case "bit":
            return rng.random() < 0.5
        case "integer":
            return _between(rng, *kind.bounds)
        case "decimal":
            return Decimal(f"{_between(rng, *kind.bounds)}e-{kind.scale}")
        case "float":
            return rng.choice((-0.0, 1e-45, rng.uniform(-1, 1) * 10.0 ** rng.randint(-38, 38)))
        case "date":
            return _between(rng, 0, LAST_TICK // DAY) - UNIX_DAYS
        case "time":
            return _between(rng, 0, DAY - 1)
        case "datetime" if kind.name == "smalldatetime":
            return _between(rng, DAYS_TO_1900 * DAY, (DAYS_TO_1900 + 2**16) * DAY - 1)
        case "datetime":
            return _between(rng, 0, LAST_TICK)
        case "datetimeoffset":
            return {"utc": _between(rng, 0, LAST_TICK), "offset": _between(rng, -840, 840)}
        case "text":
            return _text(rng, column)
    return rng.randbytes(16 if kind.family == "uuid" else rng.randrange(40))


def _array(rng, column, rows):
    """A slice of a longer array. Its NULLs may hide values, as they do after some of Arrow's functions."""
    before, share = rng.choice((0, 0, 1, 8, 13)), rng.choice((0, 0, 0.3, 1))
    count, data_type = before + rows + rng.choice((0, 3)), arrow_type(column.type)
    values, valid = [_value(rng, column) for _ in range(count)], [rng.random() >= share for _ in range(count)]
    if column.type.family == "datetimeoffset" or rng.random() < 0.5:
        whole = pa.array(
            [value if is_valid else None for value, is_valid in zip(values, valid, strict=True)], data_type
        )
    else:
        buffers = [pa.array(valid, pa.bool_()).buffers()[1], *pa.array(values, data_type).buffers()[1:]]
        whole = pa.Array.from_buffers(data_type, count, buffers)
    return whole.slice(before, rows)


def case(rng, types=None):
    columns = []
    for number, kind in enumerate(types or rng.choices(TYPES, k=rng.randint(1, 8))):
        if kind.name == "decimal":
            kind = SqlType.of("decimal", precision := rng.choice((38, rng.randint(1, 38))), rng.randint(0, precision))
        columns.append(Column(f"c{number}", kind, code_page=rng.choice(_CODE_PAGES)))
    rows = rng.randint(1, 20)
    return columns, pa.record_batch({column.name: _array(rng, column, rows) for column in columns})


def stage_of(columns, binary):
    table = Table(TableName("dbo", "t"), tuple(columns))
    return replace(Stage(table.name, table, table.columns), detail=binary)


def _read_copy(data, columns):
    assert (data[:19], data[-2:]) == (b"PGCOPY\n\xff\r\n" + bytes(9), b"\xff\xff")
    oids = [adapters.types[type_name(column.type).partition("(")[0]].oid for column in columns]
    loaders, values, place = [adapters.get_loader(oid, pq.Format.BINARY)(oid) for oid in oids], [], 19
    while place < len(data) - 2:
        assert struct.unpack_from(">h", data, place) == (len(columns),)
        place += 2
        for loader in loaders:
            [size] = struct.unpack_from(">i", data, place)
            values.append(None if size == -1 else loader.load(data[place + 4 : place + 4 + size]))
            place += 4 + max(size, 0)
    assert place == len(data) - 2
    return values


def compare(seed):
    columns, batch = case(random.Random(seed))
    shown = f"seed {seed}: {[str(column.type) for column in columns]}"
    specs = tuple(encoding.field(column).spec(batch) for column in columns)
    assert _rows.sqlserver(specs, len(batch)) == native.encode(batch, columns).to_pybytes(), shown

    wanted = [to_standard(batch.column(column.name), column.type).to_pylist() for column in columns]
    found = _read_copy(copy_encoder(stage_of(columns, True))(batch).to_pybytes(), columns)
    assert found == [value for row in zip(*wanted, strict=True) for value in row], shown


if __name__ == "__main__":
    deadline, first = time.monotonic() + float(sys.argv[1]), random.randrange(10**12)
    seed = first
    while time.monotonic() < deadline:
        compare(seed := seed + 1)
    print(f"The encoders agreed on {seed - first:,} batches, from seed {first + 1}.")

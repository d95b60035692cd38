from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loader import DataError, ParquetSource
from loader.batches.standard import exact_values
from loader.catalog.tsql import parse_columns, parse_script
from loader.contracts import MB, ReadLimits
from loader.sources.cache import read_cache
from loader.sources.parquet import batches as parquet_batches
from loader.sources.scan import scan

INSTANT = 1_700_000_000_123_456_700


def written(tmp_path, columns, **options):
    pq.write_table(pa.table(columns), file := tmp_path / "t.parquet", **options)
    return ParquetSource(file)


def values(source, columns):
    batches = [batch for scanned in scan(source, "t", columns, MB) for batch in scanned.batches]
    return {c.name: [v for batch in batches for v in exact_values(batch.column(c.name), c.type)] for c in columns}


def test_the_schema_gives_types_that_keep_every_digit(tmp_path):
    cases = {
        "datetime2": (INSTANT, pa.timestamp("ns"), "2023-11-14T22:13:20.1234567"),
        "datetimeoffset": (INSTANT, pa.timestamp("ns", "+05:30"), "2023-11-15T03:43:20.1234567+05:30"),
        "time": (1_234_567_800, pa.time64("ns"), "00:00:01.2345678"),
        "decimal(38,10)": (wide := Decimal("9" * 28 + ".0123456789"), pa.decimal128(38, 10), wide),
        "decimal(20,0)": (2**64 - 1, pa.uint64(), 2**64 - 1),
        "nvarchar(max)": ("é", pa.large_string(), "é"),
        "varbinary(max)": (b"\0\xff", pa.binary(2), b"\0\xff"),
    }
    source = written(tmp_path, {name: pa.array([value, None], kind) for name, (value, kind, _) in cases.items()})
    columns = source.infer_columns()
    assert [column.type for column in columns] == [parse_columns(f"c {name}")[0].type for name in cases]
    assert values(source, columns) == {name: [case[2], None] for name, case in cases.items()}


def test_sparks_timestamps_keep_far_years_and_nanoseconds(tmp_path):
    far, fine = pa.array([datetime(9999, 12, 31), None]), pa.array([INSTANT + 89, None], pa.timestamp("ns"))
    source = written(tmp_path, {"far": far, "fine": fine}, use_deprecated_int96_timestamps=True)
    assert values(source, parse_columns("far datetime2(0), fine varchar(40)")) == {
        "far": ["9999-12-31T00:00:00", None],
        "fine": ["2023-11-14 22:13:20.123456789", None],
    }


def test_a_long_value_that_is_stored_once_is_not_read_for_all_rows_at_once(tmp_path):
    coded = pa.DictionaryArray.from_arrays([0] * 500 + [1] * 500, ["", "x" * 200_000])
    source, before = written(tmp_path, {"Text": coded}, store_schema=False), pa.total_allocated_bytes()
    assert max(pa.total_allocated_bytes() for _ in source.chunks(ReadLimits())) - before < 24 * MB


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:200] + b"\xff" * 9 + b[209:]])
def test_a_damaged_file_is_a_clear_error(tmp_path, damage):
    source = written(tmp_path, {"Id": range(1000)}, write_page_checksum=True)
    source.path.write_bytes(damage(source.path.read_bytes()))
    assert source.memory()
    with pytest.raises(DataError, match="cut off, damaged or not Parquet"):
        list(source.chunks(ReadLimits()))


def test_in_the_cache_folder_it_gives_way_to_a_file_in_another_format(tmp_path):
    for name in ("a.parquet", "b.parquet", "b.tsv"):
        (tmp_path / name).touch()
    cache = read_cache(tmp_path, parse_script("CREATE TABLE A (Id int) CREATE TABLE B (Id int)"))
    assert sorted(file.name for file in cache.files.values()) == ["a.parquet", "b.tsv"]


def test_long_rows_among_many_short_ones_are_read_a_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_batches, "_SAFE_COLUMN_BYTES", MB)
    source = written(tmp_path, {"a": ["x"] * 20_000 + ["y" * 4000] * 2000}, use_dictionary=False)
    with source.path.open("rb") as file:
        sizes = [batch.nbytes for batch in parquet_batches._batches(file, pq.ParquetFile(file), 0)]
    assert sum(sizes) > 7 * MB and max(sizes) < 2 * MB

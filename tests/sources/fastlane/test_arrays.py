"""Arrow columns, as from Parquet or DuckDB, whose type is not the table's."""

from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from loader.batches.columns import to_ipc
from loader.catalog import ColumnRules
from loader.coercion import arrays
from loader.contracts import Tally
from loader.sources.arrow import ArrowFormat
from tests.support import columns_of

pytest.importorskip("loader.sources.fastlane._native", reason="the compiled lane was not built")

NUMBERS = "bit, tinyint, bigint, decimal(5,2), decimal(38,20), money, float, real, varchar(3)"
TIMES = "date, datetime, smalldatetime, datetime2(0), datetime2(7), datetimeoffset(2), time(0)"
MOMENTS = [datetime(2024, 2, 29), datetime(2024, 2, 29, 23, 59, 59, 998_500), datetime.min, datetime.max]
SOURCES = [
    (pa.array([0, 1, 255, -1, 1000, 2**53 + 1, 2**63 - 1]), NUMBERS),
    (pa.array([0.0, -0.0, 1.0, 0.1, 2.675, 999.995, 1 / 3, 1e20, 1e-30, 1e300, float("nan"), float("inf")]), NUMBERS),
    (pa.array([1.0, 0.1, 2.675], pa.float32()), NUMBERS),
    (pa.array(map(Decimal, ["0", "1", "-2.675", "1e-12", "1e17"]), pa.decimal128(30, 12)), NUMBERS),
    (pa.array(["1", " 2.675", "", " ", "Y", "1,234.5", '"\\\n', "NULL"]), NUMBERS),
    (pa.array(["2024-02-29", "2024-02-29 01:02:03.456+01:00", "1700-01-01", "15 Mar 2024", "01:02:03.5", ""]), TIMES),
    (
        pa.array(["0f8fad5b-d9cb-469f-a165-70867728950e", "{0F8FAD5B-D9CB-469F-A165-70867728950E}", "x"]),
        "uniqueidentifier",
    ),
    (pa.array(MOMENTS), TIMES),
    (pa.array(MOMENTS).cast(pa.timestamp("us", "UTC")), TIMES),
    (pa.array([date(2024, 2, 29), date.min, date.max]), TIMES),
]


def outcomes(array, types):
    """Each value is alone in its batch, since one refusal sends all of its column to Python."""
    found = []
    for column in columns_of(", ".join(f"c{n} {kind}" for n, kind in enumerate(types.split(", ")))):
        for changes in ({"nullable": False}, {"rules": ColumnRules(null_if_out_of_range=True, null_if=("1",))}):
            decoder = ArrowFormat().decoder([replace(column, **changes)])
            for row in range(len(array)):
                data, tally = to_ipc(pa.record_batch({column.name: array.take([row, None])})), Tally()
                found.append((repr([batch.to_pydict() for batch in decoder.decode(data, 0, tally)]), tally))
    return found


def decoded(values, kind, **rules):
    [column] = columns_of(f"a {kind}")
    decoder = ArrowFormat().decoder([replace(column, rules=ColumnRules(**rules))])
    [batch] = decoder.decode(to_ipc(pa.record_batch({"a": values})), 0, Tally())
    return batch.column("a").to_pylist()


@pytest.mark.parametrize(("array", "types"), SOURCES)
def test_whole_columns_agree_with_single_values(monkeypatch, array, types):
    quick = outcomes(array, types)
    monkeypatch.setenv("LOADER_LANE", "python")
    monkeypatch.setattr(arrays, "_retimed", lambda *_: None)
    assert quick == outcomes(array, types)


def test_ordinary_columns_never_become_python_values(monkeypatch):
    monkeypatch.delenv("LOADER_LANE", raising=False)
    monkeypatch.delattr(arrays, "convert_values")
    given = {"a": [1], "b": [1 / 3], "c": ["12"], "d": MOMENTS[1:2], "e": MOMENTS[:1], "f": [12]}
    decoder = ArrowFormat().decoder(columns_of("a bit, b money, c int, d datetime2(0), e date, f varchar(2)"))
    [batch] = decoder.decode(to_ipc(pa.record_batch(given)), 0, tally := Tally())
    row = batch.select([*"abcef"]).to_pylist()[0]
    assert row == {"a": True, "b": Decimal("0.3333"), "c": 12, "e": date(2024, 2, 29), "f": "12"}
    assert tally.changes == {("rounded", "b"): 1, ("rounded", "d"): 1}


@pytest.mark.parametrize(
    ("value", "kind", "marker"),
    [
        (-999, "int", "-999.0"),
        (1e30, "float", "1E+30"),
        (float("nan"), "float", "NaN"),
        (Decimal("0.50"), "money", ".5"),
        (False, "bit", "false"),
        (datetime(1900, 1, 1), "datetime2", "1900-01-01"),
    ],
)
def test_null_if_reads_only_the_columns_that_could_hold_a_marker(monkeypatch, value, kind, marker):
    assert decoded([value], kind, null_if=(marker,)) == [None]
    monkeypatch.delattr("loader.sources.arrow.plain_values")
    assert decoded([value], kind, null_if=("NULL", "", "n/a")) != [None]


@pytest.mark.parametrize("kind", ["datetime", "datetimeoffset"])
def test_date_format_does_not_read_a_typed_date(kind):
    assert decoded([date(2024, 3, 4)], kind, date_format="%Y-%d-%m") == decoded([date(2024, 3, 4)], kind)


def test_timestamps_become_a_datetimeoffset_at_once(monkeypatch):
    expected = decoded([MOMENTS[1].isoformat(), None], "datetimeoffset(2)")
    monkeypatch.delattr(arrays, "convert_values")
    assert decoded([MOMENTS[1], None], "datetimeoffset(2)") == expected


@pytest.mark.parametrize("form", [None, "julian", "excel", "epoch_s", "epoch_ms", "%Y%m%d", "%H%M%S"])
def test_whole_numbers_as_dates_agree_with_single_values(monkeypatch, form):
    numbers = [0, -1, 60, 500, 45366, 124060, 20240315, 1710515045000]
    given = [[kind(number), None] for number in numbers for kind in (int, Decimal)]

    def results():
        return [decoded(pair, kind, date_format=form) for kind in ("date", "datetime", "time") for pair in given]

    quick = results()
    monkeypatch.setenv("LOADER_LANE", "python")
    assert quick == results()


def test_julian_dates_never_become_python_values(monkeypatch):
    monkeypatch.delenv("LOADER_LANE", raising=False)
    monkeypatch.delattr(arrays, "convert_values")
    assert decoded([124060], "date", date_format="julian") == [date(2024, 2, 29)]


@pytest.mark.parametrize(("arrow", "kind"), [(pa.float64(), "float"), (pa.float32(), "real")])
def test_a_negative_zero_becomes_zero(arrow, kind):
    assert repr(decoded(pa.array([-0.0, None, -1.5], arrow), kind)) == "[0.0, None, -1.5]"


def test_mended_text_goes_through_the_compiled_lane(monkeypatch):
    monkeypatch.delenv("LOADER_LANE", raising=False)
    monkeypatch.delattr(arrays, "convert_values")
    assert decoded([" 12 ", "-9.0"], "int", trim=True, null_if=("-9",)) == [12, None]
    monkeypatch.delattr("loader.sources.arrow.plain_values")
    assert decoded([" 12 ", "NULL", ""], "int", trim=True, null_if=("NULL", "")) == [12, None, None]


def test_nor_does_it_read_a_date_that_arrow_holds_in_milliseconds():
    assert decoded(pa.array([date(2024, 3, 4)], pa.date64()), "date", date_format="%Y-%d-%m") == [date(2024, 3, 4)]

"""CSV in the compiled lane."""

from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest

from loader import CsvSource
from loader.catalog import ColumnRules
from loader.coercion.rule import Rule
from loader.contracts import MB, ReadLimits, Tally
from loader.sources.csv import split
from loader.sources.csv.decode import CsvDecoder
from loader.sources.csv.file import CsvFormat
from loader.sources.csv.header import Header
from loader.sources.json.decode import JsonDecoder
from tests.support import columns_of

pytest.importorskip("loader.sources.fastlane._native", reason="the compiled lane was not built")

from tests.sources.fastlane.differential_csv import compare

COLUMNS = columns_of("Id int, Note nvarchar(20), Price money, Paid bit")
BCP = {"header": False, "quote": ""}
NOTE = 'é "a",\nb'


@pytest.fixture
def handed_over(monkeypatch):
    """Lists the rows, the numbers, the JSON and the values that reach the Python lane."""
    found = []

    def watch(owner, name, position):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: (found.append(given[position]), method(*given))[1])

    watch(CsvDecoder, "_records", 1)
    watch(CsvDecoder, "_numeric_cell", 2)
    watch(JsonDecoder, "piece", 1)
    watch(Rule, "convert", 1)
    monkeypatch.delenv("LOADER_LANE", raising=False)
    monkeypatch.delattr(split, "_whole_rows")  # the reader's slow way
    return found


def test_the_lanes_agree():
    for seed in range(400):
        compare(seed)


@pytest.mark.parametrize(
    ("head", "row", "note", "settings"),
    [
        ("Id,Note,Price,Paid\r\n", '1,"é ""a"",\nb",-1234.5,True\r\n,,,\r\n', NOTE, {}),
        ("Id;Note;Price;Paid\n", '1;5" \\;-1.234,50;1\n', '5" \\', {}),
        ("Id;Note;Price;Paid\n", "1;;1.234,500-;1\n", None, {"decimal": ","}),
        ("Id;Note;Price;Paid\n", "1;;-1\xa0234,5;1\n", None, {}),
        ("Id|Note|Price|Paid\r", "1|NULL|(1,234.50)|Y\r", None, {"null": "NULL"}),
        ('"Id","Note","Price","Paid"\r\n', '"1","","-1,234.50","TRUE"\r\n', None, {"encoding": "utf-16"}),
        ("Id, Note, Price, Paid\n", '1, "é", -1234.5, true\n', "é", {"encoding": "cp1252"}),
        (",Id,Other,Note,Price,Paid,\n", "0,001,x,東京,-1234.5,1,\n", "東京", {}),
        ("", f"1\t{NOTE}\t-1234.5000\t1\r\n", NOTE, BCP | {"delimiter": "\t", "line_end": "\n"}),
        ("", f"1+|{NOTE}+|-1234.5000+|1&|\n", NOTE, BCP | {"delimiter": "+|", "line_end": "&|\n"}),
        ("", "1§\0§-1234.5000§1~~\r\n", "", BCP | {"delimiter": "§", "line_end": "~~"}),
    ],
)
def test_ordinary_files_never_leave_the_compiled_lane(tmp_path, handed_over, head, row, note, settings):
    (tmp_path / "t.csv").write_bytes((head + row * 100).encode(settings.get("encoding", "utf-8")))
    rows, chunks = [], 0
    for chunk in CsvSource(tmp_path / "t.csv", **settings).expecting([c.name for c in COLUMNS]).chunks(ReadLimits(999)):
        for batch in chunk.format.decoder(COLUMNS).decode(chunk.data, 0, Tally()):
            rows += zip(*(column.to_pylist() for column in batch.columns[:-1]), strict=True)
        chunks += 1
    assert rows == [(1, note, Decimal("-1234.5"), True)] * 100
    assert len(handed_over) <= chunks * (";" in head)  # Python notes the first decimal comma of each chunk.


def test_a_date_format_may_hold_the_delimiter(handed_over):
    [column] = columns_of("Day date")
    columns = [replace(column, rules=ColumnRules("%b %d, %Y"))]
    decoder = CsvFormat(Header(("Day", "Unknown"), ",", False, 1), None, None).decoder(columns)
    [batch] = decoder.decode(b'"Mar 15, 2024",x\n', 0, Tally())
    assert (batch["Day"].to_pylist(), handed_over) == ([date(2024, 3, 15)], [])


def test_only_the_odd_row_and_the_odd_number_go_to_python(handed_over):
    columns = [replace(column, rules=ColumnRules(null_if=("n/a",))) for column in COLUMNS]
    decoder = CsvFormat(Header(("Id", "Price"), ",", False, 1), None, None).decoder(columns)
    data, tally = b"1,2\n3\n4,n/a\n5,6\n", Tally()
    assert [batch["Id"].to_pylist() for batch in decoder.decode(data, 0, tally)] == [[1, 4, 5]]
    assert [refusal.index for refusal in tally.refusals] == [1]
    assert decoder.originals(data, [1]) == [b'{"Id":"3"}']
    assert [text for text in handed_over if not isinstance(text, list)] == ["n/a", b"3\n"] * 2


def test_long_names_over_short_cells_do_not_swell_a_chunk(handed_over):
    form = CsvFormat(Header(("Id", "x" * 5000), ",", False, 1), None, None)
    sizes = [len(piece.json) for piece in form.decoder(COLUMNS)._pieces(b"1,2\n" * 1000)]
    assert sum(sizes) > 4 * MB
    assert max(sizes) < 1.1 * MB


@pytest.mark.parametrize("lane", ["compiled", "python"])
def test_a_line_end_that_overlaps_itself_at_every_chunk_edge(tmp_path, monkeypatch, lane):
    monkeypatch.setenv("LOADER_LANE", lane)
    (tmp_path / "t.csv").write_text('Note,Id||"a,1|||b,2|||c,3||')
    source = CsvSource(tmp_path / "t.csv", quote="", line_end="||")
    for size in range(1, 20):
        notes = [row["Note"] for chunk in source.chunks(ReadLimits(size)) for row in chunk.format.records(chunk.data)]
        assert notes == ['"a', "|b", "|c"]

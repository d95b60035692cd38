"""CSV and JSON Lines."""

import gzip
from decimal import Decimal

import pytest

from loader import CsvSource, DataError, JsonLinesSource, JsonSource
from loader.contracts import Malformed, ReadLimits, Tally
from tests.support import columns_of

COLUMNS = columns_of("Id int, Note nvarchar(20), Price money")
CLEAN = 'Id,Note,Price\n1,"é,\n""b""",1234.5\n2,"",-0.25\n3,,\n4,5" disk,7\n'
ROWS = [(1, 'é,\n"b"', Decimal("1234.5")), (2, "", Decimal("-0.25")), (3, None, None), (4, '5" disk', 7)]
SEMICOLONS = 'Id;Note;Price\n1;"é,\n""b""";1234,5\n2;"";-0,25\n3;;\n4;5" disk;7\n'


def read(source, size=2**20):
    rows = []
    for chunk in source.chunks(ReadLimits(size)):
        tally = Tally()
        for batch in chunk.format.decoder(COLUMNS).decode(chunk.data, 0, tally):
            rows += zip(*(column.to_pylist() for column in batch.columns[:-1]), strict=True)
        for refusal in tally.refusals:
            raise DataError(str(refusal))
    return rows


def csv_file(tmp_path, text, **settings):
    (tmp_path / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return CsvSource(tmp_path / "t.csv", **settings).expecting([column.name for column in COLUMNS])


def test_quoted_line_breaks_at_every_chunk_edge(tmp_path):
    source = csv_file(tmp_path, CLEAN)
    for size in range(1, len(CLEAN)):
        assert read(source, size) == ROWS


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (CLEAN.encode("utf-8-sig"), {}),
        (SEMICOLONS.replace(";", "\t").encode("utf-16"), {}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (SEMICOLONS, {}),
        ("sep=;\n" + SEMICOLONS.replace("1234,5", "1.234,50"), {"decimal": ","}),
        ("Prices, by Id\n\n" + CLEAN.replace("Id,Note", " ID,note ").replace("\n3", "\n\n,,\n  \r\n3") + ",,\n", {}),
        (CLEAN.replace("3,,", "3,NULL,NULL").rstrip(), {"null": "NULL"}),
        ('Id, Note, Price\r1, "é,\n""b""", 1234.5\r2, "", -0.25\r3, , \r4, 5" disk, 7', {}),
    ],
)
def test_as_people_save_them(tmp_path, text, settings):
    assert read(csv_file(tmp_path, text, **settings)) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Id;Price\n1;1,234", "decimal"),
        ("Id;Price\n1.000;1", "decimal"),
        ("Id;Price\n1;1.234,5", "decimal"),
        (CLEAN.encode("cp1252"), "encoding"),
        ("Id,Price\nNULL,1", "source's null"),
        ("1,a,2\n", "Add a header"),
        ("Id,id\n1,2", "two columns"),
        ("Id,Note\n1,a,b", "3 cells, and the header 2"),
        ("Id,Note\n1", "1 cells"),
        ('Id,Note\n1,"a\n2,b', "quote is not closed"),
        ("", "empty"),
    ],
)
def test_what_is_doubtful_names_its_cause(tmp_path, text, message):
    with pytest.raises((DataError, Malformed), match=message):
        read(csv_file(tmp_path, text))


def test_a_file_that_quotes_every_cell_has_no_other_way_to_write_null(tmp_path):
    text = '"Id","Note"\r\n"1",""\r\n"2","a"\r\n'
    assert [read(csv_file(tmp_path, text, null=null))[0][1] for null in (None, "N/A")] == [None, ""]


def test_json_lines_and_gzip(tmp_path):
    (tmp_path / "t.jsonl").touch()
    with pytest.raises(DataError, match="empty"):
        read(JsonLinesSource(tmp_path / "t.jsonl"))
    packed = gzip.compress(b'\xef\xbb\xbf{"Id":1}\r\n\r\n {"Id":2}')
    (tmp_path / "t.jsonl.gz").write_bytes(packed)
    for size in range(1, 30):
        assert read(JsonLinesSource(tmp_path / "t.jsonl.gz"), size) == [(1, None, None), (2, None, None)]
    (tmp_path / "t.json.gz").write_bytes(gzip.compress(b'[{"Id":1}]')[:-2])
    with pytest.raises(DataError, match="cut off"):
        read(JsonSource(tmp_path / "t.json.gz"))


def test_a_mended_reject_file_loads(project):
    project.schema("CREATE TABLE T (Id int, Price decimal(30,20))")
    (project.folder / "t.csv").write_text("Id;Price\n1;0,5\noops;1,00000000000000000001\n")
    project.load("--max-rejects", 1)
    rejects = project.folder / "rejects/t.rejects.jsonl"
    rejects.write_text(rejects.read_text().replace("oops", "2"))
    project.config("tables.T.file = 'rejects/t.rejects.jsonl'")
    project.load("--mode", "append")
    assert project.db.rows("T") == [(1, Decimal("0.5")), (2, Decimal("1.00000000000000000001"))]
    assert rejects.exists()

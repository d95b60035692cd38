"""How the writer gathers rows in files, with the driver replaced by one that takes each byte for a row."""

from unittest.mock import DEFAULT, MagicMock, patch

import pytest

from loader.catalog import Table, TableName
from loader.contracts import RunContext, Stage
from loader.errors import TargetError

pytest.importorskip("pyodbc", exc_type=ImportError)

from loader.destinations.sqlserver import writer as module

A, B = (Stage(TableName("dbo", name), Table(TableName("dbo", "t"), ()), (), "bulk_copy", ()) for name in "ab")


@pytest.fixture
def writer(tmp_path):
    def copy(relation, types, file, places):
        made.copied.append((relation, file.read_bytes()))
        return file.stat().st_size

    with patch.multiple(module, SqlServerConnection=DEFAULT, BulkCopy=DEFAULT, Watchdog=DEFAULT) as mocks:
        mocks["SqlServerConnection"].return_value.relation = lambda table: table.name
        mocks["BulkCopy"].find.return_value.copy = copy
        made = module.SqlServerWriter(MagicMock(), RunContext("", tmp_path), 6)
    made.copied = []
    return made


def test_no_row_of_an_earlier_batch_is_sent_again_or_kept(writer, tmp_path):
    for stage, rows in [(A, b"123"), (A, b"456789"), (A, b"abcdef"), (A, b"gh"), (B, b"XYZ")]:
        writer.write(stage, rows, len(rows))
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) == 5
    writer.write(A, b"ij", 2)
    writer.flush(A)
    writer.write(B, b"UVW", 3)
    writer.flush(B)
    assert writer.copied == [("a", b"123456789"), ("a", b"abcdef"), ("a", b"ghij"), ("b", b"XYZUVW")]
    assert not list(tmp_path.iterdir())


def test_a_copy_that_miscounts_fails_and_leaves_no_file(writer, tmp_path):
    with pytest.raises(TargetError, match="took 6 of 7 rows"):
        writer.write(A, b"123456", 7)
    assert not list(tmp_path.iterdir())

"""The encoder beside bytes that Microsoft's ODBC Driver 18.6 wrote when copying these rows out of a table.

The rows went in as SQL literals. test_sqlserver.py checks the recording against a live server, and renews
it when RECORD_NATIVE_ROWS is set.
"""

import pytest

from loader.contracts import Tally
from loader.destinations.sqlserver.encoding import native_encoder
from loader.sources.json.decode import JsonDecoder
from tests.support import ROOT, columns_of

RECORDED = ROOT / "tests/data/native-rows.hex"
GUID = "01020304-0506-0708-090A-0B0C0D0E0F10"
CASES = [  # type, JSON, SQL
    ("bit", "true", "1"),
    ("tinyint", "255", "255"),
    ("smallint", "-2", "-2"),
    ("int", "-70000", "-70000"),
    ("bigint", "9223372036854775807", "9223372036854775807"),
    ("real", "1.5", "1.5"),
    ("float", "-0.1", "-0.1"),
    ("decimal(9,2)", "12.5", "12.5"),
    ("decimal(38,4)", "-123456789012345678901234.5678", "-123456789012345678901234.5678"),
    ("money", "-9876543.2101", "-9876543.2101"),
    *(
        (kind, f'"{text}"', f"CAST(N'{text}' AS {kind})")
        for kind, text in [
            ("date", "9999-12-31"),
            ("time(3)", "13:45:30.25"),
            ("datetime2(6)", "2031-03-04 05:06:07.123456"),
            ("datetimeoffset(3)", "2031-07-01 01:00:00.5+05:45"),
            ("smalldatetime", "2079-06-05 23:59"),
            ("datetime", "1753-01-02 05:06:07.013"),
            ("uniqueidentifier", GUID),
            ("varchar(9)", "crème €"),
            ("varchar(max)", "long"),
            ("nvarchar(9)", "東🦊"),
            ("nvarchar(9)", ""),
            ("nvarchar(max)", "Łódź"),
        ]
    ),
    ("varbinary(4)", '"AAEC/w=="', "0x000102ff"),
    ("varbinary(max)", '"AQ=="', "0x01"),
]
DEFINITION = ", ".join(f"c{i} {case[0]} NULL" for i, case in enumerate(CASES))


@pytest.mark.parametrize("lane", ["compiled", "python"])
def test_the_encoder_writes_what_the_driver_writes(lane, monkeypatch):
    monkeypatch.setenv("LOADER_LANE", lane)
    columns = columns_of(f"n int, {DEFINITION}")
    record = ",".join(f'"c{i}":{case[1]}' for i, case in enumerate(CASES))
    [batch] = JsonDecoder(columns).decode(f'{{"n":1,{record}}},{{"n":2}}'.encode(), 0, Tally())
    recorded = bytes.fromhex(RECORDED.read_text())
    encode = native_encoder(columns)
    assert encode(batch).to_pybytes() == recorded
    assert b"".join(encode(batch.slice(row, 1)) for row in (0, 1)) == recorded

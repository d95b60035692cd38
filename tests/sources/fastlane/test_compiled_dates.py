import pytest

from loader.catalog import ColumnRules
from tests.decoding import decode

pytest.importorskip("loader.sources.fastlane._native", reason="the compiled lane was not built")

from loader.sources.fastlane import _native
from loader.sources.fastlane.decoder import FastDecoder

PLAIN = r"""
    "/Date(1710515045000)/" | "\/Date(-86400001)\/" | "\/Date(1710515045000+0100)\/" | "/Date(0\u002B0530)/"
    | "2024-03-15T15:04" | "2024-03-15 15:04:05.12345678Z" | "2024-03-15T15:04:05.123456789+0100"
    | "2024-03-15 15:04:05+01" | "2024-03-15 15:04:05.1234567 -08:00" | "2024-03-15t15:04:05,5z" | "2024/3/5 3:04"
    | "20240229" | "20240315T150405Z" | "2024-03-15+01:00" | " 2024-03-15 " | "   "
    | "15 Mar 2024" | "15-MAR-2024 03.04.05.123 PM" | "September 5, 2024" | "2024-Mar-15" | "Mar  5 2024  3:04PM"
    | "Mar 15 2024  3:04:05:123AM" | "Fri, 15 Mar 2024 15:04:05 GMT" | "Fri Mar 15 15:04:05 UTC 2024"
    | "Fri Mar 15 15:04:05 2024 +0100" | "Fri Mar 15 2024 15:04:05 GMT+0100 (Central European Standard Time)"
"""
SHAPES = [
    ("datetime", {}, PLAIN),
    ("datetimeoffset", {}, PLAIN),
    ("datetime2", {"date_format": "%d/%m/%Y"}, PLAIN),
    ("datetime2", {"date_format": "julian"}, '124060 | "124366" | " 99001" | 124060.0 | 0 | "2024-03-15"'),
    ("datetime", {"date_format": "excel"}, '45366 | 45366.625 | "45366,5" | 45366.627835648149 | 59 | 61'),
    ("datetime2", {"date_format": "epoch_s"}, '1710515045 | -1.25 | "1710515045.123456789"'),
    ("datetimeoffset", {"date_format": ["epoch_s", "epoch_ms"]}, "1710515045 | 1710515045000 | -1710515045000.5"),
    ("date", {"date_format": "%Y%m%d"}, '20240229 | "20240315" | 20240315.0 | "202403 5"'),
    ("date", {"date_format": "%Y%j"}, "2024366"),
    ("date", {"date_format": ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y"]}, r'"3\/4\/2024" | "03/15/2024" | "15.03.69"'),
    ("date", {"date_format": "%a %e %B %y", "first_year": 1950}, '"Tues  5 sept 50" | "FRIDAY 15 March 24"'),
    ("date", {"date_format": "%Y年%m月%d日"}, r'"2024年3月15日" | "2024\u5e7403\u670815\u65e5"'),
    ("datetime", {"date_format": "%m/%d/%Y %I:%M:%S %p"}, '"3/15/2024 3:04:05 PM" | "03/15/2024 12:00:00 am"'),
    ("datetime2", {"date_format": "%d-%b-%y %I.%M.%S.%f %p"}, '"15-MAR-24 03.04.05.123456789 PM"'),
    ("datetime2", {"date_format": "%Y%m%d%H%M%S%f"}, "20240315150405123"),
    ("datetimeoffset", {"date_format": "%d.%m.%Y %R%z"}, '"15.03.2024 15:04+01:00" | "15.03.2024 15:04Z"'),
    ("datetime", {"date_format": "%c %Z"}, '"Fri Mar 15 15:04:05 2024 CET"'),
    ("time(3)", {}, '"3:04" | "15:04:05.123456789"'),
    ("time", {"date_format": ["%H%M%S", "%I:%M %p", "excel"]}, '500 | "150405" | "3:04 PM" | 0.625 | "15:04"'),
    ("time", {"date_format": "30/12/1899 %H:%M"}, '"30/12/1899 15:04"'),
    (
        "datetime",
        {"null_if_out_of_range": True},
        '"0001-01-01T00:00:00" | "/Date(-62135596800000)/" | "9999-12-31T23:59:59.9999999" | "-infinity"',
    ),
    ("datetimeoffset", {"null_if_out_of_range": True}, '"0001-01-01T00:00:00+01:00"'),
    ("date", {"date_format": "%Y%m%d", "null_if": ["0", "99999999"], "trim": True}, '0 | "99999999 " | " 20240315"'),
    (
        "datetime",
        {"null_if": ["1900-01-01", "0000-00-00"]},
        '"1900-01-01T00:00:00.000" | "0000-00-00 00:00:00" | "1900-01-01T00:00:01" | "2024-03-15"',
    ),
]


@pytest.mark.parametrize(("kind", "settings", "values"), SHAPES, ids=range(len(SHAPES)))
def test_usual_dates_never_leave_the_compiled_lane(monkeypatch, kind, settings, values):
    parse, handed_over = _native.parse, []

    def watched(*arguments):
        _, _, (column,), unsure, *_ = result = parse(*arguments)
        handed_over.append((unsure, column[5]))
        return result

    monkeypatch.setattr(_native, "parse", watched)
    data, rules = ",".join(f'{{"v":{value}}}' for value in values.split("|")), ColumnRules(**settings)
    rows, tally = decode(f"v {kind}", data, FastDecoder, rules=rules)
    assert handed_over == [([], None)]
    assert (rows, tally) == decode(f"v {kind}", data, rules=rules)


@pytest.mark.parametrize(
    ("formats", "value"),
    [
        (["%d.%m.%Y \u0413", "%m.%d.%Y \u0433"], '"03.04.2024 \u0433"'),
        (["%Y %j %m", "%Y %d %m"], '"2024 03 01"'),
        (["%Y %d%m", "%Y %m%d"], '"2024  304"'),
        (["%d/%m/%Y %H%M0", "%m/%d/%Y %H%M"], '"03/04/2024 1230"'),
    ],
    ids=range(4),
)
def test_a_later_format_does_not_take_what_python_reads_under_an_earlier_one(formats, value):
    data, rules = f'{{"v":{value}}}', ColumnRules(formats)
    rows, _ = decode("v datetime2", data, rules=ColumnRules(formats[0]))
    assert rows and decode("v datetime2", data, FastDecoder, rules=rules)[0] == rows

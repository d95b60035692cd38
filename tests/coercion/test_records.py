from datetime import date

import pytest

from loader.catalog import ColumnRules
from tests.decoding import decode, verdicts


def test_layout_is_not_taken_from_the_first_record():
    rows, tally = decode("a int, b int", '{"a":1},{"b":20,"A":2},{"a":3,"zz":9}')
    assert rows == [(1, None), (2, 20), (3, None)]
    assert tally.ignored == {"zz"}


def test_the_last_of_a_repeated_key_wins():
    assert decode("a int", '{"a":1,"a":2},{"a":1,"A":2,"a":3},{"a":1,"A":4}')[0] == [(2,), (3,), (4,)]


@pytest.mark.parametrize("quirk", ["NaN", '"\\ud83e"', "1e999", "[1]"])
def test_one_quirk_refuses_one_row(quirk):
    assert verdicts("float", ["1", quirk, "3"]) == [1, "refused", 3]


def test_bytes_that_are_not_utf8_refuse_their_row():
    rows, tally = decode("v nvarchar(9)", b'{"v":"caf\xe9"},{"v":"ok"}')
    assert rows == [("ok",)]
    assert "not UTF-8" in tally.refusals[0].reason


def test_not_null_tells_a_null_from_a_missing_key():
    _, tally = decode("a int NOT NULL, b int", '{"a":null},{"b":1},{"a":""}')
    assert ["no such key" in refusal.reason for refusal in sorted(tally.refusals, key=lambda r: r.index)] == [
        False,
        True,
        False,
    ]


def test_another_spelling_of_dates_needs_its_format():
    assert "date_format" in decode("v date", '{"v":"03/04/2031"}')[1].refusals[0].reason
    rules = ColumnRules(date_format="%d/%m/%Y")
    assert verdicts("date", ['"03/04/2031"', '"2031-04-03"'], rules=rules) == [date(2031, 4, 3)] * 2


def test_a_varchar_counts_bytes_of_its_own_code_page():
    assert verdicts("varchar(4)", ['"東京"', '"東京a"', '"é"'], code_page=932) == ["東京", "refused", "refused"]
    assert verdicts("varchar(4)", ['"éé"', '"ééa"'], code_page=65001) == ["éé", "refused"]


def test_xml_must_be_well_formed():
    texts = ['"<?xml version=\\"1.0\\" encoding=\\"utf-8\\"?><a/>"', '"<a>"']
    assert verdicts("xml", texts) == ["<a/>", "refused"]

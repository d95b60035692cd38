import random
from dataclasses import replace

import pytest
import zstandard

from loader.catalog import ColumnRules
from loader.sample.tables import TABLES
from loader.sample.writer import write_table
from tests.decoding import decode

pytest.importorskip("loader.sources.fastlane._native", reason="the compiled lane was not built")

from loader.sources.fastlane import odd
from loader.sources.fastlane.decoder import FastDecoder
from loader.sources.json.decode import JsonDecoder
from tests.sources.fastlane.differential import compare, outcome
from tests.support import columns_of


@pytest.mark.parametrize("block", [0, *(pytest.param(block, marks=pytest.mark.slow) for block in (1, 2, 3))])
def test_the_lanes_agree(block):
    for seed in range(block * 800, (block + 1) * 800):
        compare(seed)


@pytest.mark.parametrize(
    ("kind", "value", "marker"), [("bit", "-0", "0"), ("int", "[-0]", "[0]"), ("int", '{"_loader_unknown_type":1}', "")]
)
def test_a_value_is_read_alike_whatever_the_other_values(kind, value, marker):
    """Whether numbers are parsed as their text depends on the other values, and on the lane."""
    first, second = columns_of(f"a {kind}, b varchar(9)")
    columns = [replace(first, rules=ColumnRules(null_if=(marker,))), second]
    alone, beside = (outcome(JsonDecoder, columns, f'{{"a":{value},"b":{b}}}'.encode()) for b in ('"1"', 1))
    assert alone == beside


class Alone(FastDecoder):
    def piece(self, data, positions, tally):
        pytest.fail(f"handed over: {data[:300]}")


@pytest.fixture
def odd_texts(monkeypatch):
    """The JSON of the values that the parser leaves to Python."""
    texts, parse_values = [], odd.parse_values
    monkeypatch.setattr(odd, "parse_values", lambda data, rule: texts.append(data) or parse_values(data, rule))
    return texts


GUID = "6F9619FF-8B86-D011-B42D-00C04FC964FF"


@pytest.mark.parametrize(
    ("kind", "rules", "converted", "left"),
    [
        ("nvarchar(max)", {}, [r'{ "a" : [1.50, "\u00e9\n\/", {}], "b": NaN }', "[]"], ['{"a":1,"a":2}', "NaN"]),
        ("int", {"ignore": True}, ['[{"a":"\\ud83e"}]', '""'], []),
        ("int", {"null_if": ["-1"], "trim": True}, ['"007"', '"+1"', "1e3", '" 5 "'], ["-1.0", '"1,000,000"']),
        ("decimal(9,4)", {}, ['".5"', "1.5E-5"], []),
        ("bit", {}, ['"True"', '"N"'], ["1.0"]),
        ("uniqueidentifier", {}, [f'"{{{GUID}}}"', f'"{GUID.replace("-", "")}"'], []),
        ("binary(3)", {"binary_format": "hex"}, ['"0xFF01"', '"ab"'], []),
        ("varchar(2)", {"truncate": True}, ['"é"'], ['"abc"']),
        ("xml", {}, ["null"], ['"<a/>"']),
    ],
)
def test_only_odd_values_are_left_to_python(odd_texts, kind, rules, converted, left):
    data = ",".join(f'{{"unknown":[{{"a":[]}}],"v":{text}}}' for text in converted + left)
    found = decode(f"v {kind}", data, Alone, rules=ColumnRules(**rules))
    assert found == decode(f"v {kind}", data, rules=ColumnRules(**rules))
    assert b"".join(odd_texts).decode() == ",".join(left)


def test_floats_are_the_nearest_doubles():
    rng = random.Random(1)
    texts = [f"{rng.randrange(10 ** rng.randint(15, 19))}e{rng.randint(-19, 3)}" for _ in range(5000)]
    texts += [f"{2**52 + n}.{half}" for n in range(4) for half in ("5", "499", "501")]
    rows, _ = decode("v float", ",".join(f'{{"v":{text}}}' for text in texts), Alone)
    assert [value for (value,) in rows] == list(map(float, texts))


def test_keys_that_are_data_do_not_leave_the_compiled_lane():
    rows, _ = decode("v int", ",".join(f'{{"k{n}":1,"v":{n}}}' for n in range(20_000)), Alone)
    assert rows == [(n,) for n in range(20_000)]


def test_ordinary_records_never_leave_the_compiled_lane(tmp_path):
    for table in TABLES:
        definition = ", ".join(f"{field.name} {field.type}" for field in table.fields)
        data = zstandard.open(write_table(tmp_path, table, 200)).read()[1:-1]
        assert decode(definition, data, Alone) == decode(definition, data)


def test_many_small_records_for_a_wide_table():
    definition = ", ".join(f"c{number} int" for number in range(400))
    data = ",".join(f'{{"c{n % 400}":{n if n % 700 else 0.5},"k{n}":1}}' for n in range(3000))
    (fast, ours), (slow, theirs) = decode(definition, data, FastDecoder), decode(definition, data)
    assert fast == slow
    assert sorted(r.index for r in ours.refusals) == sorted(r.index for r in theirs.refusals) == [*range(0, 3000, 700)]

import pytest
import zstandard

from loader.sample.tables import TABLES
from loader.sample.writer import write_table
from tests.decoding import decode

pytest.importorskip("loader.sources.fastlane._native", reason="the compiled lane was not built")

from loader.sources.fastlane.decoder import FastDecoder
from tests.sources.fastlane.differential import compare


@pytest.mark.parametrize("block", [0, *(pytest.param(block, marks=pytest.mark.slow) for block in (1, 2, 3))])
def test_the_lanes_agree(block):
    for seed in range(block * 800, (block + 1) * 800):
        compare(seed)


def test_ordinary_records_never_leave_the_compiled_lane(tmp_path):
    class Alone(FastDecoder):
        def piece(self, data, positions, tally):
            pytest.fail(f"handed over: {data[:300]}")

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

import tracemalloc

from loader.sources.json import dense
from tests.decoding import decode


def test_a_record_of_many_nested_values_takes_a_few_times_its_text(monkeypatch):
    monkeypatch.setattr(dense, "_MOST_VALUES", 10_000)
    monkeypatch.setattr(dense, "_RUN", 256)
    pairs = "[" + ",".join(["[1,2.50]"] * 8000) + "]"
    data = f'{{"v":{pairs}}}'.encode()
    decode("v nvarchar(max)", '{"v":[]}')  # for its imports
    tracemalloc.start()
    try:
        rows, _ = decode("v nvarchar(max)", data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows == [(pairs,)]
    assert peak < 14 * len(data)  # the copies that the memory plan allows

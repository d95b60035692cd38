from collections.abc import Callable

from loader.contracts import Bytes

Spec = tuple[int, int, int, int, int, int, bytes]  # see Column in column.h
OddValues = tuple[bytes, bytes]  # their rows as int32, and their JSON with commas between
# NULLs, rounded values (for text, those that may be null markers), validity bits, values or offsets, text, odd values
ColumnBuffers = tuple[int, int, bytes, bytes, bytes, OddValues | None]
Unsure = tuple[int, int, int]  # a record's index, start and end

def parse(
    data: Bytes, specs: tuple[Spec, ...], column_of: Callable[[bytes], int], most_records: int, /
) -> tuple[int, int, list[ColumnBuffers], list[Unsure]] | None: ...

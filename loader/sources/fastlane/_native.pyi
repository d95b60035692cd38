from collections.abc import Callable

from loader.contracts import Bytes

Spec = tuple[int, int, int, int, int, int, bytes]  # see Column in column.h
OddValues = tuple[bytes, bytes]  # their rows as int32, and their JSON with commas between
# NULLs, rounded values (for text, those that may be null markers), validity bits, values or offsets, text, odd values,
# and the counts of DATE_CHANGES in date_program.py
ColumnBuffers = tuple[int, int, bytes, bytes, Bytes, OddValues | None, tuple[int, int, int]]
Unsure = tuple[int, int, int]  # a record's index, start and end

def parse(
    data: Bytes, specs: tuple[Spec, ...], column_of: Callable[[bytes], int], most_records: int, /
) -> tuple[int, int, list[ColumnBuffers], list[Unsure]] | None: ...

Dialect = tuple[bytes, tuple[bytes, ...], bytes, int, int, int]  # see read_dialect in csv_split.h
Field = tuple[bytes, int]  # see Field in csv.c
# A run of rows: the records and the bytes of JSON that come before it, and its start and end in the CSV
Doubtful = tuple[int, int, int, int]

# Returns the JSON, with a comma after each record; the number of its records; and the bytes of CSV that were read.
def csv_to_json(
    data: Bytes,
    dialect: Dialect,
    fields: tuple[Field, ...],
    number_of: Callable[[int, str], str | None],
    most_json_bytes: int,
    most_doubtful_bytes: int,
    /,
) -> tuple[bytes, int, int, list[Doubtful]]: ...

# Returns the end of the last row that ends within `most_bytes`, or 0.
def csv_cut(data: Bytes, dialect: Dialect, most_bytes: int, /) -> int: ...
def outline(data: Bytes, limit: int, /) -> tuple[bytes, int, int]: ...  # see json/brackets.py
def join_lines(data: Bytes, /) -> bytes: ...  # see json/scan.py

"""Finds a CSV file's separator and header among its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from loader.errors import DataError

_SEPARATORS = ",;\t|"
_ROWS_TRIED = 50


class Header(NamedTuple):
    names: tuple[str, ...]
    delimiter: str
    spaced: bool  # whether a blank follows each separator
    lines: int  # up to its own end
    all_quoted: bool = False  # whether its writer quotes every cell, and so cannot tell NULL from empty text


def _rows(text: str, delimiter: str) -> Iterator[Header]:
    """Each row, as it would be if it were the header."""
    raw, trimmed = (csv.reader(io.StringIO(text, ""), delimiter=delimiter, skipinitialspace=s) for s in (False, True))
    with suppress(csv.Error):
        for cells, names in islice(zip(raw, trimmed, strict=False), _ROWS_TRIED):
            spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
            if any(map(str.strip, names)):
                yield Header(tuple(map(str.strip, names)), delimiter, spaced, trimmed.line_num)


def _width(row: Header) -> int:
    return max(number for number, name in enumerate(row.names, 1) if name)


def _by_shape(tried: list[list[Header]]) -> Header:
    """The separator that gives most rows one width, and then the first row that is about that wide."""

    def regularity(rows: list[Header]) -> tuple[bool, int, int]:
        [(width, count)] = Counter(len(row.names) for row in rows).most_common(1)
        return width > 1, count, width

    rows = max(tried, key=regularity)
    widest = max(_width(row) for row in rows if len(row.names) == regularity(rows)[2])
    return next(row for row in rows if _width(row) >= widest)


def find_header(text: str, delimiter: str | None, expected: Collection[str]) -> Header:
    """The row with most of the expected names. Any title above it is passed over."""
    if not (tried := [rows for separator in delimiter or _SEPARATORS if (rows := list(_rows(text, separator)))]):
        raise DataError("the file is empty. A table with no rows still has its header")
    wanted = {name.lower() for name in expected}

    def known(row: Header) -> int:
        return len(wanted.intersection(map(str.lower, row.names)))

    header = max((row for rows in tried for row in rows), key=known) if wanted else _by_shape(tried)
    if wanted and not known(header):
        raise DataError(
            f"no row near the top names a column such as {', '.join(list(expected)[:3])}. "
            "Add a header, or set the source's delimiter or skip_lines"
        )
    counts = Counter(name.lower() for name in header.names if name)
    if repeated := next((name for name in header.names if counts[name.lower()] > 1), None):
        raise DataError(f"the header has two columns called {repeated}")
    below = "".join(text.splitlines(keepends=True)[header.lines :])
    bare = re.sub(r'"(?:[^"]++|"")*+(?:"|\Z)', "q", below).splitlines()
    return header._replace(
        all_quoted=all(set(row.split(header.delimiter)) == {"q"} for row in bare[:-1] or bare if row)
    )

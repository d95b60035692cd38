"""Finds a CSV file's separator and header among its first lines."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from loader.catalog.matching import loosely
from loader.errors import DataError
from loader.sources.csv.terminators import Terminators

SEPARATORS = ",;\t|"
ROWS_TRIED = 50
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_TRAILER = re.compile(r"\(\d+ rows? affected\)")
_NO_HEADER = (
    "If the file has no header, set header = false under [tables.NAME.source], or for infer, --set header=false"
)
NOT_UTF8 = (
    'is not UTF-8. Set its encoding, such as encoding = "cp1252" under [tables.NAME.source], '
    "or for infer, --set encoding=cp1252"
)

log = logging.getLogger("loader")


class Header(NamedTuple):
    """A CSV file's column names, and how the file is laid out."""

    names: tuple[str, ...]
    delimiter: str
    spaced: bool  # whether a blank follows each separator
    lines: int  # the number of lines up to and including the header, and any rule under it
    all_quoted: bool = False  # whether every cell is quoted, so that NULL and empty text look the same
    quoted: bool = True  # if not, a quote is a character like any other
    padded: bool = False  # whether each column has a fixed width, so that blanks belong to its cells
    ends: Terminators = Terminators()  # as the file has them. `delimiter` is the one in translated text
    ruled: bool = False  # whether sqlcmd's dashes are under the header

    @property
    def is_bcp(self) -> bool:
        """Whether the file is as bcp writes them, with neither a header nor quotes."""
        return not (self.lines or self.quoted)

    @property
    def keeps_blank(self) -> bool:
        """Whether a row of empty cells is a record, since bcp writes a row of NULLs so."""
        return self.is_bcp and len(self.names) > 1

    @property
    def counts_cells(self) -> bool:
        """Whether a line break ends a row only once it has all its cells."""
        return self.is_bcp and self.ends.line_end in ("\n", "\r\n") and len(self.names) > 1


def is_trailer(row: list[str]) -> bool:
    """Whether this is the count that sqlcmd prints after the rows."""
    return len(row) == 1 and bool(_TRAILER.fullmatch(row[0]))


def cells_of(text: str, delimiter: str, spaced: bool, quoted: bool, strict: bool = False) -> Any:
    """Returns a csv.reader over the text. Its type has no public name."""
    csv.field_size_limit(2**31 - 1)  # the reader process enforces max_record_size instead
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        io.StringIO(text, ""), delimiter=delimiter, skipinitialspace=spaced, quoting=quoting, strict=strict
    )


def _rows(text: str, delimiter: str, quoted: bool) -> Iterator[Header]:
    """Yields each of the first rows as a candidate for the header."""
    raw, trimmed = (cells_of(text, delimiter, spaced, quoted) for spaced in (False, True))
    with suppress(csv.Error):
        for cells, names in islice(zip(raw, trimmed, strict=False), ROWS_TRIED):
            spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
            if any(map(str.strip, names)):
                yield Header(tuple(map(str.strip, names)), delimiter, spaced, trimmed.line_num, quoted=quoted)


def _width(row: Header) -> int:
    return max(number for number, name in enumerate(row.names, 1) if name)


def _filled(row: Header) -> int:
    return sum(map(bool, row.names))


def _by_shape(tried: list[list[Header]]) -> Header:
    """Finds the header when no column names are expected.

    It picks the separator that gives the most rows the same width, and then the first row that is about that wide.
    """

    def regularity(rows: list[Header]) -> tuple[bool, int, int]:
        [(width, count)] = Counter(len(row.names) for row in rows).most_common(1)
        return width > 1, count, width

    rows = max(tried, key=regularity)
    widest = max(_width(row) for row in rows if len(row.names) == regularity(rows)[2])
    header = next(row for row in rows if _width(row) >= widest)
    if any(map(_NUMBER.fullmatch, header.names)):  # more likely a record that is wider than its header
        header = next((row for row in rows if _filled(row) > 1), header)
    if _NUMBER.fullmatch(header.names[0]):
        log.warning("The row %r is taken for the header. %s.", header.names[:3], _NO_HEADER)
    if header != rows[0]:
        log.warning("The lines above %r are taken for a title. If they are not, set the delimiter.", header.names[:3])
    return header


def _by_names(tried: list[list[Header]], expected: Collection[str]) -> Header:
    """Finds the header as the row that has the most of the expected column names."""
    wanted = set(map(loosely, expected))  # If match_keys is not loose, the decoder then says that it would help.

    def known(row: Header) -> int:
        return len(wanted.intersection(map(loosely, row.names)))

    header, rows = max(((row, rows) for rows in tried for row in rows), key=lambda pair: known(pair[0]))
    # If only one name matches and a row above is as full, the match is just a value, and the file has no header.
    below_full_row = any(_filled(row) >= _filled(header) > 1 for row in rows if row.lines < header.lines)
    if known(header) <= below_full_row:
        raise DataError(
            f"no row near the top names a column such as {', '.join(list(expected)[:3])}. "
            f"Add a header, or set the source's delimiter or skip_lines. {_NO_HEADER}"
        )
    return header


def _is_padded(text: str, header: Header) -> bool:
    """Whether the names are padded, and the cells below them are just as wide."""
    rows = cells_of(text, header.delimiter, False, header.quoted)
    names = next((row for row in rows if rows.line_num == header.lines), list[str]())
    below = [row for row in islice(rows, ROWS_TRIED) if row]
    return (
        any(len(name) - len(name.strip(" ")) > 1 for name in names)
        and all(list(map(len, row)) == list(map(len, names)) for row in below)
        and not any(cell.lstrip().startswith('"') for row in (names, *below) for cell in row)
    )


def _past_rule(text: str, header: Header) -> Header:
    """Skips the dashes that sqlcmd puts under a header. They are never shorter than the names, as a value may be."""
    line = next(islice(io.StringIO(text, ""), header.lines, None), "")
    rule, names = [cell.strip() for cell in line.split(header.delimiter)], header.names
    if len(rule) != len(names) or any(set(c) != {"-"} or len(c) < len(n) for c, n in zip(rule, names, strict=True)):
        return header
    padded = any(len(cell) > len(name) for cell, name in zip(rule, names, strict=True))
    return header._replace(lines=header.lines + 1, ruled=True, padded=padded, spaced=header.spaced and not padded)


def quotes_every_cell(text: str, delimiter: str) -> bool:
    bare = re.sub(r'"(?:[^"]++|"")*+(?:"|\Z)', "q", text).splitlines()
    return all(set(row.split(delimiter)) == {"q"} for row in bare if row.strip(delimiter + " "))


def find_header(text: str, ends: Terminators, expected: Collection[str], quoted: bool) -> Header:
    """Finds the separator and the header row, skipping any title above it. `text` is whole lines, translated."""
    if not (tried := [rows for mark in ends.mark or SEPARATORS if (rows := list(_rows(text, mark, quoted)))]):
        raise DataError("the file is empty. A table with no rows still has its header")
    header = _by_names(tried, expected) if expected else _by_shape(tried)
    header = header._replace(names=tuple(ends.restored(name).strip() for name in header.names), ends=ends)
    counts = Counter(name.lower() for name in header.names if name)
    if repeated := next((name for name in header.names if counts[name.lower()] > 1), None):
        raise DataError(f"the header has two columns called {repeated}" + ("" if expected else f". {_NO_HEADER}"))
    if header.spaced and _is_padded(text, header):
        header = header._replace(spaced=False, padded=True)
    header = _past_rule(text, header)
    below = "".join(islice(io.StringIO(text, ""), header.lines, None))
    return header._replace(all_quoted=quoted and quotes_every_cell(below, header.delimiter))

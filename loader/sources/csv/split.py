"""Finds where a CSV file can be cut between two rows, without parsing it."""

import re
from collections.abc import Callable

from loader.sources.blocks import FindCut
from loader.sources.csv.header import Header
from loader.sources.fastlane.csv_dialect import compiled_dialect
from loader.support.shared_buffers import Buffer

# In the Python lane each cell becomes an object, so it takes no more than this at a time.
PYTHON_BYTES = 2**18
# How many times as large a row is expected to be as JSON.
JSON_GROWTH = 4


def _whole_rows(header: Header) -> re.Pattern[bytes]:
    """Returns a pattern that matches complete rows. A quote is special only at the start of a cell, so 5" is plain."""
    mark, end = re.escape(header.ends.delimiter or header.delimiter).encode(), header.ends.line_pattern
    plain = rb"[^%b\r\n]*+" % mark if header.ends.are_plain else rb"(?:(?!%b|%b).)*+" % (mark, end)
    if header.counts_cells:
        row = rb"%b(?:%b|%b(?>.*?%b){%d}.*?%b)" % (plain, end, mark, mark, len(header.names) - 2, end)
    else:
        cell = rb'%b(?:"(?:[^"]++|"")*+"|(?!"))%b' % (b" *+" * header.spaced, plain) if header.quoted else plain
        row = rb"%b(?:(?!%b)%b%b)*+%b" % (cell, end, mark, cell, end)
        if header.ends.are_plain:
            row = rb"%b(?:%b%b)*+[\r\n]" % (cell, mark, cell)
        elif header.ends.may_precede_break:
            row += rb"(?=..)(?:\r?\n)?"
    return re.compile(rb"(?s)(?:(?>%b))*+" % row)


def _last_row_end(header: Header) -> Callable[[Buffer, int], int]:
    """Returns a function that follows the quotes and counts the cells, to find where the last whole row ends."""
    if dialect := compiled_dialect(header):
        from loader.sources.fastlane._native import csv_cut

        unseen = 2 * header.ends.may_precede_break  # A line break may yet follow, and belongs to the same row.
        return lambda data, end: csv_cut(memoryview(data)[:end], dialect, end - unseen)
    rows = _whole_rows(header)
    return lambda data, end: match.end() if (match := rows.match(data, 0, end)) else 0


def row_cutter(header: Header) -> FindCut:
    last_row_end, ends = _last_row_end(header), [end.encode() for end in header.ends.line_ends]

    def find_cut(data: Buffer, end: int) -> tuple[int, int] | None:
        if header.counts_cells or header.ends.overlaps_itself or (header.quoted and data.find(b'"', 0, end) >= 0):
            cut = last_row_end(data, end)
        elif header.ends.may_precede_break:
            cut = at + len(ends[0]) if (at := data.rfind(ends[0], 0, max(end - 2, 0))) >= 0 else 0
            cut += next((len(one) for one in (b"\r\n", b"\n") if cut and data[cut : cut + len(one)] == one), 0)
        else:
            cut = max((at + len(one) for one in ends if (at := data.rfind(one, 0, end)) >= 0), default=0)
        return (cut, cut) if cut else None

    return find_cut

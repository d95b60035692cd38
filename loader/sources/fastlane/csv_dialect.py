"""Describes a CSV file's layout to the compiled lane. The reader uses it too, so it must not import pyarrow."""

from typing import TYPE_CHECKING

from loader.sources.csv.header import Header
from loader.sources.fastlane import lane

if TYPE_CHECKING:
    from loader.sources.fastlane._native import Dialect


def compiled_dialect(header: Header, decimal: str | None = None, null: str | None = None) -> "Dialect | None":
    """Returns None if there is no compiled lane, or if the terminators could be taken for parts of cells."""
    ends = header.ends
    delimiter, line_ends = ends.delimiter or header.delimiter, ends.line_ends
    words = (ends.line_end or "").removesuffix("\n").removesuffix("\r" * (not ends.may_precede_break))
    if lane() != "compiled" or "\n" in words or (header.spaced and " " in delimiter + words):
        return None
    if null and (set(null) & set('"\0\r\n') or delimiter in null or (words and words in null)):
        return None
    if ends.may_precede_break:
        line_ends = words + "\r\n", words + "\n", words
    # These are in the order of the enum in csv_split.h.
    traits = (
        header.quoted,
        header.spaced,
        header.counts_cells,
        header.keeps_blank,
        header.all_quoted,
        header.padded,
        header.delimiter == ";",
        bool(words),
    )
    return (
        delimiter.encode(),
        tuple(end.encode() for end in (*line_ends, "", "")[:3]),
        (null or "").encode(),
        sum(trait << bit for bit, trait in enumerate(traits)),
        ord(decimal or "\0"),
        len(header.names),
    )

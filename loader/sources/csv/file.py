"""The source for CSV and TSV files, as spreadsheets and database tools save them."""

import codecs
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from io import BufferedReader
from typing import TYPE_CHECKING, Any

from loader.catalog import Column
from loader.contracts import MB, Bytes, Chunk, ReadLimits
from loader.errors import ConfigError, DataError
from loader.sources.blocks import blocks
from loader.sources.cache import COMPRESSIONS
from loader.sources.csv.header import NOT_UTF8, ROWS_TRIED, Header, find_header
from loader.sources.csv.headerless import Layout, by_position
from loader.sources.csv.split import JSON_GROWTH, PYTHON_BYTES, row_cutter
from loader.sources.csv.terminators import Terminators
from loader.sources.fastlane.csv_dialect import compiled_dialect
from loader.sources.file import FileSource
from loader.sources.streams import Text, open_text
from loader.support.units import show_size

if TYPE_CHECKING:
    from loader.sources.csv.decode import CsvDecoder

_HEADER_BYTES = 2**17
_LINE_END = re.compile(rb"\r\n?|\n")

log = logging.getLogger("loader")


@dataclass(frozen=True)
class CsvFormat:
    header: Header
    decimal: str | None
    null: str | None

    def decoder(self, columns: Sequence[Column]) -> "CsvDecoder":
        from loader.sources.csv.decode import CsvDecoder  # keeps pyarrow out of the reader process

        if dialect := compiled_dialect(self.header, self.decimal, self.null):
            from loader.sources.fastlane.csv_decoder import FastCsvDecoder

            return FastCsvDecoder(self.header, self.decimal, self.null, columns, dialect)
        return CsvDecoder(self.header, self.decimal, self.null, columns)

    def records(self, data: Bytes) -> Iterator[dict[str, Any]]:
        return self.decoder(()).guessed(data)

    def chunk_bytes(self, limits: ReadLimits) -> int:
        """The size of a chunk that takes about as much memory in a parser as the usual chunk of JSON."""
        is_compiled = compiled_dialect(self.header, self.decimal, self.null)
        return min(limits.chunk_bytes, max(PYTHON_BYTES, limits.chunk_bytes // JSON_GROWTH if is_compiled else 0))


def _read_more(stream: BufferedReader, size: int) -> bytes:
    """Reads about `size` bytes, never stopping between the two characters of a Windows line break."""
    data = stream.read(size)
    return data + stream.read(1) if data.endswith(b"\r") and stream.peek(1).startswith(b"\n") else data


def _skip_lines(stream: BufferedReader, count: int) -> tuple[int, bytes]:
    """Skips `count` lines. Returns their size in bytes, and the data that was read beyond them."""
    size = 0
    while count and (data := _read_more(stream, _HEADER_BYTES)):
        for line_end in _LINE_END.finditer(data):
            if not (count := count - 1):
                return size + line_end.end(), data[line_end.end() :]
        size += len(data)
    if count:
        raise DataError("the file is empty, or has no more lines than its skip_lines")
    return size, b""


@dataclass(frozen=True)
class CsvSource(FileSource):
    """Reads a CSV or TSV file. By default an empty cell is NULL, and a quoted empty cell is empty text."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_lines: int = 0
    null: str | None = None
    quote: str = '"'
    expected: tuple[str, ...] = field(default=(), repr=False)
    header: bool = field(default=True, kw_only=True)
    line_end: str | None = field(default=None, kw_only=True)
    layouts: tuple[Layout, ...] = field(default=(), repr=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.line_end is not None and not (isinstance(self.line_end, str) and self.line_end):
            raise ConfigError('line_end must be one or more characters, such as "\\n" or "&|\\n".')
        if self.delimiter is not None:
            if not (isinstance(self.delimiter, str) and self.delimiter):
                raise ConfigError('delimiter must be one or more characters, such as ";", "\\t" or "+|".')
            if self.delimiter == "\\t":
                raise ConfigError('for a tab, write delimiter = "\\t" in double quotes.')
            if any(end in self.delimiter for end in ("\r", "\n", self.line_end or "\n")):
                raise ConfigError("delimiter cannot hold a line break or the line_end.")
        if self.quote and '"' in (self.delimiter or "") + (self.line_end or ""):
            raise ConfigError('a delimiter or line_end that holds a quote needs quote = "".')
        if not isinstance(self.header, bool):
            raise ConfigError("header must be true or false.")
        if self.decimal not in (None, ".", ","):
            raise ConfigError('decimal must be "." or ",".')
        if self.quote not in ('"', ""):
            raise ConfigError("quote must be '\"', or '' for a file that quotes nothing.")
        if not isinstance(self.skip_lines, int) or self.skip_lines < 0:
            raise ConfigError("skip_lines must be a whole number.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError as error:
            raise ConfigError(f"There is no encoding {self.encoding}.") from error

    @property
    def name(self) -> str:
        return f"Csv:{self.path.name}"

    def expecting(self, names: Sequence[str]) -> "CsvSource":
        return replace(self, expected=tuple(names))

    def ordered_as(self, layouts: Sequence[Layout]) -> "CsvSource":
        if not (self.header or layouts):
            raise ConfigError(
                f"{self.path.name} has no header, and is read for columns that its table does not have, so their "
                'order is unknown. List the file\'s columns in the source, such as columns = "Id int, Code varchar(9)".'
            )
        return self if self.header else replace(self, layouts=tuple(layouts))

    def _open(self, limits: ReadLimits) -> AbstractContextManager[Text]:
        encoding = None if codecs.lookup(self.encoding or "utf-8").name == "utf-8" else self.encoding
        return open_text(
            self.path, limits.window_bytes, encoding, may_hold_nul=not self.header, on_digest=self._note_digest
        )

    def _has_no_bytes(self) -> bool:
        with self.path.open("rb") as file:  # A server need not say how large a file is.
            return not file.read(1)

    def _find(self, start: str, ends: Terminators) -> Header:
        text = ends.translated(start)
        if self.line_end and "\n" not in text and len(start.strip().splitlines()) > 1:
            raise DataError(f"no line ends with {self.line_end!r}. Correct the source's line_end")
        if self.header:
            return find_header(text, ends, self.expected, bool(self.quote))
        if not text and self.path.suffix.lower() in COMPRESSIONS and self._has_no_bytes():
            raise DataError("the file is cut off: even an empty table has some bytes once it is compressed")
        layouts = self.layouts or ((self.expected,) if self.expected else ())
        return by_position(text if start.strip("\r\n") else "", ends, layouts, bool(self.quote))

    def _header(self, limits: ReadLimits) -> tuple[Header, int]:
        """Returns the header, and the offset of its end in the UTF-8 text. It reads further if lines are long."""
        ends = Terminators(self.delimiter, self.line_end)
        with self._open(limits) as text:
            skipped, data = _skip_lines(text.stream, self.skip_lines)
            while True:
                data += _read_more(text.stream, max(_HEADER_BYTES, len(data)))
                ended, lines = not text.stream.peek(1), ends.lines(data)
                if not ended and not data.endswith(tuple(map(str.encode, ends.line_ends))):
                    lines.pop()
                enough = ended or len(lines) > ROWS_TRIED or len(data) > limits.record_bytes
                if not enough and (len(lines) < 3 or len(data) < MB):
                    continue
                if not ended and not lines:
                    cure = ". Check the source's line_end" if self.line_end else ""
                    size = show_size(limits.record_bytes)
                    raise DataError(f"the first line is longer than max_record_size, {size}{cure}")
                try:
                    header = self._find(b"".join(lines).decode(errors="replace"), ends)
                except DataError:
                    if enough:
                        raise
                else:
                    return header, skipped + sum(map(len, lines[: header.lines]))

    def _chunks(self, limits: ReadLimits) -> Iterator[Chunk]:
        header, size = self._header(limits)
        form, find_cut = CsvFormat(header, self.decimal, self.null), row_cutter(header)
        if header.ruled:
            log.warning("%s: the dashes under the header are skipped, as sqlcmd's rule.", self.path.name)
        with self._open(limits) as text:
            if "\ufffd" in "".join(header.names):
                raise DataError(f"the header {NOT_UTF8}")
            for start in range(0, size, _HEADER_BYTES):
                text.stream.read(min(_HEADER_BYTES, size - start))
            for block, _ in blocks(text.stream, replace(limits, chunk_bytes=form.chunk_bytes(limits)), find_cut):
                yield Chunk(form, block, text.progress())

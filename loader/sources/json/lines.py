"""A file with one JSON object on each line. The loader's own reject files are of this kind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from loader.catalog import Column
from loader.contracts import REJECTS_FORMAT, REJECTS_SUFFIX, Bytes, Chunk, Decoder, Malformed, ReadLimits
from loader.errors import DataError
from loader.sources.blocks import blocks
from loader.sources.file import FileSource
from loader.sources.json.file import JsonFormat
from loader.sources.json.scan import join_lines
from loader.sources.streams import open_text
from loader.support.shared_buffers import Buffer


@dataclass(frozen=True)
class LinesFormat:
    """The format of JSON Lines chunks, whose lines are joined by a comma and a line break.

    The comma lets the JSON decoders read the chunk, and the line break lets each line be checked.
    """

    def decoder(self, columns: Sequence[Column]) -> Decoder:
        from loader.sources.json.lines_decode import LinesDecoder  # keeps pyarrow out of the reader process

        return LinesDecoder(JsonFormat().decoder(columns))

    def records(self, data: Bytes) -> Iterator[dict[str, Any]]:
        from loader.sources.json.lines_decode import check_lines

        check_lines(bytes(data))
        return JsonFormat().records(data)


def _last_line_end(data: Buffer, end: int) -> tuple[int, int] | None:
    cut = max(data.rfind(b"\n", 0, end), data.rfind(b"\r", 0, end))
    return (cut, cut + 1) if cut >= 0 else None


def _originals(lines: bytes) -> Iterator[bytes]:
    """Yields the original record from each line of a reject file."""
    from loader.coercion.rule import json_text  # only this case needs pyarrow in the reader

    for index, reject in enumerate(LinesFormat().records(lines)):
        if not isinstance(original := reject.get("original"), dict | str) or not str(reject.get("format")).isdecimal():
            raise Malformed(index, "this is not a line of a reject file")
        if int(reject["format"]) > REJECTS_FORMAT:
            raise DataError("a newer devdb-loader wrote this reject file. Upgrade it")
        if isinstance(original, str):
            yield original.encode(errors="surrogateescape")
        else:
            yield json_text(original).encode(errors="backslashreplace")


@dataclass(frozen=True)
class JsonLinesSource(FileSource):
    """Reads a JSON Lines file. From a reject file (*.rejects.jsonl), it reads the original records."""

    @property
    def name(self) -> str:
        return f"JsonLines:{self.path.name}"

    def _chunks(self, limits: ReadLimits) -> Iterator[Chunk]:
        with open_text(self.path, limits.window_bytes, on_digest=self._note_digest) as text:
            if not (start := text.stream.peek(1)):  # a failed export can leave an empty file
                raise DataError("the file is empty. A table with no rows is written as one blank line")
            if start.lstrip().startswith(b"["):
                raise DataError(
                    "the file starts with [, so it is not JSON Lines. A JSON array is named .json, "
                    'or has type = "json" in its source'
                )
            for block, _ in blocks(text.stream, limits, _last_line_end):
                lines = join_lines(block)
                if lines and self.path.name.lower().endswith(REJECTS_SUFFIX):
                    yield Chunk(JsonFormat(), b",".join(_originals(lines)), text.progress())
                elif lines:
                    yield Chunk(LinesFormat(), lines, text.progress())

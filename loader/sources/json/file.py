"""A file that holds one JSON array of objects, alone or inside an object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from loader.catalog import Column
from loader.contracts import Bytes, Chunk, Decoder, ReadLimits
from loader.errors import ConfigError
from loader.sources.fastlane import lane
from loader.sources.file import FileSource
from loader.sources.json.split import first_visible, split_array
from loader.sources.json.wrapped import require_lines, split_at
from loader.sources.streams import ZSTD_SUFFIXES, open_text


class DecoderWrapper:
    """The base of a decoder that adds a step to another one, and leaves the original records to it."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder

    def originals(self, data: Bytes, indexes: Sequence[int]) -> list[bytes]:
        return self._decoder.originals(data, indexes)


@dataclass(frozen=True)
class JsonFormat:
    def decoder(self, columns: Sequence[Column]) -> Decoder:
        # The decoders are imported here, so that the reader process does not load pyarrow.
        if lane() == "compiled":
            from loader.sources.fastlane.decoder import FastDecoder

            return FastDecoder(columns)
        from loader.sources.json.decode import JsonDecoder

        return JsonDecoder(columns)

    def records(self, data: Bytes) -> Iterator[dict[str, Any]]:
        """Yields the records with no column types applied, and with numbers as they were written."""
        from loader.sources.json.decode import parse_exactly, pieces

        return (record for piece in pieces(bytes(data)) for record in parse_exactly(piece))


@dataclass(frozen=True)
class JsonSource(FileSource):
    """`record_path` is the config's `path`, such as "d.results". Here `path` is the file's, as in every file source."""

    record_path: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.record_path, str | None):
            raise ConfigError('path must be keys joined by dots, such as "d.results".')

    @property
    def name(self) -> str:
        return f"Json{'Zstd' if self.path.suffix.lower() in ZSTD_SUFFIXES else ''}:{self.path.name}"

    def _chunks(self, limits: ReadLimits) -> Iterator[Chunk]:
        with open_text(self.path, limits.window_bytes, on_digest=self._note_digest) as text:
            if self.record_path or first_visible(text.stream) != b"{":
                path = self.record_path
                for block in split_at(text.stream, limits, path) if path else split_array(text.stream, limits):
                    yield Chunk(JsonFormat(), block, text.progress())
                return
            require_lines(text.stream, limits)
        from loader.sources.json.lines import JsonLinesSource  # It builds on this module.

        yield from JsonLinesSource(self.file, digest=self.digest).chunks(limits)

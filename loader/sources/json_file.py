"""A file that holds one JSON array of objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from loader.catalog import Column
from loader.contracts import Chunk, Decoder, ReadLimits
from loader.sources.json_split import split_array
from loader.sources.streams import open_text


@dataclass(frozen=True)
class JsonFormat:
    def decoder(self, columns: Sequence[Column]) -> Decoder:
        from loader.sources.json_decode import JsonDecoder  # only parsers pay for pyarrow

        return JsonDecoder(columns)


@dataclass(frozen=True)
class JsonSource:
    path: Path

    @property
    def name(self) -> str:
        return f"JsonZstd:{self.path.name}"

    def size(self) -> int:
        return self.path.stat().st_size

    def chunks(self, limits: ReadLimits) -> Iterator[Chunk]:
        with open_text(self.path, limits.window_bytes) as text:
            for block in split_array(text.stream, limits):
                yield Chunk(JsonFormat(), block, text.progress())

"""A file that holds one JSON array of objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from loader.catalog import Column
from loader.contracts import Chunk, Decoder, ReadLimits
from loader.sources.fastlane import lane
from loader.sources.file import FileSource
from loader.sources.json_split import split_array
from loader.sources.streams import open_text


@dataclass(frozen=True)
class JsonFormat:
    def decoder(self, columns: Sequence[Column]) -> Decoder:
        # Imported here, so that only parsers pay for pyarrow.
        if lane() == "compiled":
            from loader.sources.fastlane.decoder import FastDecoder

            return FastDecoder(columns)
        from loader.sources.json_decode import JsonDecoder

        return JsonDecoder(columns)


@dataclass(frozen=True)
class JsonSource(FileSource):
    @property
    def name(self) -> str:
        return f"JsonZstd:{self.path.name}"

    def chunks(self, limits: ReadLimits) -> Iterator[Chunk]:
        with open_text(self.path, limits.window_bytes) as text:
            for block in split_array(text.stream, limits):
                yield Chunk(JsonFormat(), block, text.progress())

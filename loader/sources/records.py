"""Python records as chunks of JSON, so that they meet the same rules, limits and reject files as a file's."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from loader.contracts import Chunk, Malformed, ReadLimits
from loader.jsontext import as_json
from loader.sources.json_file import JsonFormat
from loader.units import show_size


def chunks_of(records: Iterable[Mapping[str, Any]], limits: ReadLimits) -> Iterator[Chunk]:
    texts: list[bytes] = []
    size = done = 0
    for record in records:
        text = as_json(record)
        if texts and size + len(text) > limits.chunk_bytes:
            yield Chunk(JsonFormat(), b",".join(texts), done := done + size)
            texts, size = [], 0
        if len(text) > limits.record_bytes:
            raise Malformed(len(texts), f"the record is larger than max_record_size, {show_size(limits.record_bytes)}")
        texts.append(text)
        size += len(text)
    if texts:
        yield Chunk(JsonFormat(), b",".join(texts), done + size)

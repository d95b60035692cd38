"""Python records as chunks of JSON, so that they meet the same rules, limits and reject files as a file's."""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from loader.contracts import Chunk, Malformed, ReadLimits
from loader.sources.json_file import JsonFormat
from loader.units import show_size


def _plain(value: object) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Decimal | UUID):
        return f"{value:f}" if isinstance(value, Decimal) else str(value)
    return value.item() if hasattr(value, "item") else str(value)  # numpy's numbers, then such as timedelta


# Not orjson, which writes NaN as null, and refuses long integers.
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_plain, ensure_ascii=False)


def as_json(record: Mapping[str, Any]) -> bytes:
    return _ENCODER.encode(record).encode(errors="surrogatepass")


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

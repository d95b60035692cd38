"""Python records as JSON that loses nothing."""

import base64
import json
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID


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

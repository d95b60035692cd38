"""Writes Python values as JSON without losing anything.

A value that has no exact JSON form is marked as unsupported. It is never written as its `str()`.
"""

import base64
import json
import math
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from typing import Any
from uuid import UUID

# JSON has no bytes, and Base64 could be mistaken for hex, so bytes are wrapped in an object with this one key.
BYTES_KEY = "_loader_base64"
# An unsupported value is written as its type's name under this key. It is refused only if a column reads it.
FOREIGN_KEY = "_loader_unknown_type"
_BYTES = re.compile(rf'\{{"{BYTES_KEY}":("(?!(?:0[xX])?[0-9a-fA-F]+")[^"]*+")\}}'.encode())
# The types that the value rules take as they are.
KNOWN_TYPES = frozenset({type(None), bool, int, float, Decimal, str, bytes, date, time, datetime, UUID, list})
_KNOWN_BY_TEXT = PurePath | IPv4Address | IPv6Address | IPv4Network | IPv6Network
_BASES: dict[Any, Any] = {
    bytes: bytes | bytearray | memoryview,
    list: list | tuple,
    int: int,
    float: float,
    Decimal: Decimal,
}
_NANOSECONDS = {"W": 7 * 86_400 * 10**9, "D": 86_400 * 10**9, "h": 3600 * 10**9, "m": 60 * 10**9} | {
    unit: 1000**power for power, unit in enumerate(["ns", "us", "ms", "s"])
}


class Number(str):
    """A JSON number exactly as it was written."""

    __slots__ = ()


class Timestamp(str):
    """A date and time that Python's own type cannot hold, in ISO 8601."""

    __slots__ = ()


@dataclass(frozen=True)
class Foreign:
    """A placeholder for a value of an unsupported type, which has no exact conversion."""

    type_name: str


def duration(count: int, unit: str) -> str | Foreign:
    """Formats a duration as hours, minutes and seconds, such as 01:30:00 or -36:00:00.5.

    Months and years have no fixed length, so they give a Foreign.
    """
    if unit not in _NANOSECONDS:
        return Foreign(f"timedelta64[{unit}]")
    seconds, fraction = divmod(abs(count) * _NANOSECONDS[unit], 10**9)
    clock = f"{'-' * (count < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:09}".rstrip("0") if fraction else clock


def is_nan(value: object) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return value.is_nan() if isinstance(value, Decimal) else isinstance(value, Number) and value == "NaN"


def _from_numpy(value: Any, numpy: Any) -> Any:
    if isinstance(value, numpy.ndarray):
        return None if value is numpy.ma.masked else list(value) if value.ndim else known(value[()])
    if isinstance(value, numpy.datetime64 | numpy.timedelta64) and numpy.isnat(value):
        return None
    if isinstance(value, numpy.timedelta64):
        unit, step = numpy.datetime_data(value.dtype)
        return duration(int(value.astype("int64")) * step, unit)
    if isinstance(value, numpy.datetime64) and not isinstance(value.item(), date):
        return Timestamp(numpy.datetime_as_string(value))
    item = value.item()
    return Foreign(type(value).__name__) if isinstance(item, numpy.generic) else known(item)


def known(value: Any) -> Any:
    """Converts a value to one of KNOWN_TYPES or to a dict, or returns a Foreign if that cannot be done exactly.

    The items of a list or a dict are not converted.
    """
    kind = type(value)
    if kind in KNOWN_TYPES or kind in (Number, Timestamp, Foreign):
        return value
    if isinstance(value, Mapping):
        if len(value) == 1 and type(text := value.get(FOREIGN_KEY)) is str:  # A Number is a str too.
            return Foreign(text)
        return value if kind is dict else dict(value)
    if isinstance(value, Enum):
        return known(value.value)
    # There is no need to import pandas or numpy: if a value comes from one of them, it is loaded already.
    if kind.__name__ in ("NAType", "NaTType") and kind.__module__.startswith("pandas"):
        return None
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic | numpy.ndarray):
        return _from_numpy(value, numpy)
    if isinstance(value, timedelta):
        whole = timedelta(value.days, value.seconds, value.microseconds) // timedelta(microseconds=1)
        return duration(whole * 1000 + getattr(value, "nanoseconds", 0), "ns")  # pandas keeps three more digits
    if isinstance(value, date | time | UUID):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, _KNOWN_BY_TEXT):
        return str(value)
    base = next((base for base, kinds in _BASES.items() if isinstance(value, kinds)), None)
    return base(value) if base else Foreign(kind.__name__)


def base64_of(value: object) -> str | None:
    """Returns the Base64 text of bytes that `as_json` wrapped, or None for any other value."""
    text = value.get(BYTES_KEY) if isinstance(value, dict) and len(value) == 1 else None
    return text if type(text) is str else None


def with_plain_base64(data: bytes) -> bytes:
    """Replaces wrapped bytes with plain Base64 strings, except where the Base64 could be mistaken for hex."""
    return _BYTES.sub(rb"\1", data)


def _encodable(value: object) -> Any:
    value = known(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return {BYTES_KEY: base64.b64encode(value).decode()}
    if isinstance(value, Decimal):
        return math.nan if value.is_nan() else f"{value:f}"
    if isinstance(value, Foreign):
        return {FOREIGN_KEY: value.type_name}
    return str(value) if isinstance(value, UUID) else value


# orjson will not do here, because it writes NaN as null and refuses very large integers.
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_encodable, ensure_ascii=False)


def _with_plain_keys(value: Any) -> Any:
    """Converts keys such as dates to text. A dict becomes a Foreign if a key has no text, or two keys collide."""
    value = known(value)
    if isinstance(value, list):
        return list(map(_with_plain_keys, value))
    if not isinstance(value, dict):
        return value
    members = {}
    for key, item in value.items():
        plain = _encodable(key)
        if not isinstance(plain, str | int | float | None) or plain in members:
            return Foreign(f"dict with a {type(key).__name__} key")
        members[plain] = _with_plain_keys(item)
    return members


def as_json(record: Mapping[str, Any]) -> bytes:
    try:
        text = _ENCODER.encode(record)
    except TypeError:  # The encoder does not pass keys to `_encodable`.
        text = _ENCODER.encode({str(name): _with_plain_keys(value) for name, value in record.items()})
    return text.encode(errors="surrogatepass")

"""SQL Server's times, as the driver fetches them, in text that keeps every digit."""

import struct
from datetime import datetime, timedelta

TIME, DATETIMEOFFSET = -154, -155
_START = datetime(1900, 1, 1)


def timestamp(raw: bytes | None) -> str | None:
    """The driver hands over datetime and smalldatetime as they are stored, and the others as a C struct."""
    if raw is None:
        return None
    if len(raw) == 4:
        days, minutes = struct.unpack("<HH", raw)
        return (_START + timedelta(days, minutes=minutes)).isoformat()
    if len(raw) == 8:
        days, steps = struct.unpack("<iI", raw)
        return (_START + timedelta(days, milliseconds=(steps * 10 + 1) // 3)).isoformat()
    *fields, nanoseconds = struct.unpack_from("<6HI", raw)
    return "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:07}".format(*fields, nanoseconds // 100)


def time(raw: bytes | None) -> str | None:
    if raw is None:
        return None
    *fields, nanoseconds = struct.unpack("<3H2xI", raw)
    return "{:02}:{:02}:{:02}.{:07}".format(*fields, nanoseconds // 100)


def with_offset(raw: bytes | None) -> str | None:
    if raw is None:
        return None
    hours, minutes = struct.unpack_from("<2h", raw, 16)
    return f"{timestamp(raw)}{'-' if min(hours, minutes) < 0 else '+'}{abs(hours):02}:{abs(minutes):02}"

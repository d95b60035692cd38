"""Finds where JSON records and lines end without parsing them, at any nesting and with any escapes."""

from loader.contracts import Bytes
from loader.sources.fastlane import lane


def _outline(data: Bytes, limit: int = 0) -> tuple[bytes, int, int]:
    if lane() == "compiled":
        from loader.sources.fastlane import _native

        return _native.outline(data, limit)
    from loader.sources.json import brackets  # most files never need numpy in the reader

    return brackets.outline(data, limit)


def record_ends(data: Bytes) -> memoryview:
    """Returns the offset just past each record. `data` must not start inside a record."""
    return memoryview(_outline(data)[0]).cast("q")


def first_deeper_than(data: Bytes, limit: int) -> int | None:
    """Returns the offset at which the nesting first exceeds the limit, or None."""
    return offset if (offset := _outline(data, limit)[2]) >= 0 else None


def closing_bracket(data: Bytes) -> int | None:
    """Returns the offset of the first bracket that closes one from before `data`, or None."""
    return offset if (offset := _outline(data)[1]) >= 0 else None


def join_lines(data: Bytes) -> bytes:
    """Strips the lines, and joins those that are not empty with a comma and a line break."""
    if lane() == "compiled":
        from loader.sources.fastlane import _native

        return _native.join_lines(data)
    return b",\n".join(filter(None, map(bytes.strip, bytes(data).splitlines())))

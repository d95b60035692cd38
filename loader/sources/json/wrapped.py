"""Reads an array that lies inside an object, as APIs write them. All that surrounds it is checked, and dropped."""

import json
import re
from collections.abc import Iterator
from io import BufferedReader
from typing import NoReturn

from loader.contracts import Malformed, ReadLimits
from loader.errors import DataError
from loader.sources.blocks import blocks
from loader.sources.json.scan import closing_bracket
from loader.sources.json.split import SPACE, find_cut
from loader.support.shared_buffers import Buffer
from loader.support.units import show_size

_WINDOW = 2**16
_MAX_DEPTH = 200
_PATHS_SHOWN = 5
_VISIBLE = re.compile(r"[^ \t\r\n]")
_SKIPPER = json.JSONDecoder(parse_int=len, parse_float=len)  # Python's int would refuse a very long number.


class Document:
    """A place in a JSON document of any size. Text is held as Latin-1, so that each character is one byte."""

    def __init__(self, stream: BufferedReader, limits: ReadLimits) -> None:
        self._stream, self._limits = stream, limits
        self._text, self._at = "", 0
        self._passed = 0  # the bytes before the text that is held

    def _read(self, size: int) -> bool:
        if data := self._stream.read(size):
            self._passed += self._at
            self._text, self._at = self._text[self._at :] + data.decode("latin-1"), 0
        return bool(data)

    def next(self) -> str:
        """Moves to the next character that is not white space, and returns it. At the end it returns ""."""
        while not (found := _VISIBLE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read(_WINDOW):
                return ""
        self._at = found.start()
        return found[0]

    def _fail(self, wanted: str) -> NoReturn:
        if not self.next():
            raise DataError("the file is cut off: its outer object does not end")
        found = self._text[self._at : self._at + 1]
        raise DataError(f"not valid JSON: in the outer object, {found!a} stands in the place of {wanted}")

    def _take(self, marks: str) -> str:
        if not (mark := self.next()) or mark not in marks:
            self._fail(" or ".join(marks))
        self._at += 1
        return mark

    def _whole_value(self) -> str | None:
        """Passes over a value and returns its text, if it is valid and lies within the text that has been read."""
        if len(self._text) - self._at < _WINDOW:  # A number that was cut in two would look whole.
            self._read(_WINDOW)
        try:
            start, (_, self._at) = self._at, _SKIPPER.raw_decode(self._text, self._at)
        except (json.JSONDecodeError, RecursionError):
            return None
        return self._text[start : self._at]

    def _scalar(self) -> str:
        while (text := self._whole_value()) is None:
            if (size := len(self._text) - self._at) > self._limits.record_bytes:
                raise DataError(
                    f"a text in the outer object does not end within {show_size(self._limits.record_bytes)}. "
                    "Either it is damaged, or it needs a higher max_record_size"
                )
            if self.next() != '"' or not self._read(size):
                raise DataError("not valid JSON: a value in the outer object is damaged or cut off")
        return text

    def _items(self, closing: str, depth: int) -> Iterator[None]:
        if depth > _MAX_DEPTH:
            raise DataError(f"the outer object is damaged, or nested more than {_MAX_DEPTH} levels deep")
        self._take("[{")
        if self.next() == closing:
            self._at += 1
            return
        yield
        while self._take("," + closing) == ",":
            yield

    def keys(self, depth: int) -> Iterator[str]:
        """Yields each key of the object that starts here. The caller must pass over its value."""
        for _ in self._items("}", depth):
            if self.next() != '"':
                self._fail("a key")
            key = json.loads(self._scalar().encode("latin-1").decode(errors="replace"))
            self._take(":")
            yield key

    def skip(self, depth: int) -> None:
        """Passes over a value. One that is too large to be checked at once is checked in parts."""
        if (mark := self.next()) not in ("[", "{"):
            self._scalar()
        elif self._whole_value() is None:
            for _ in self.keys(depth) if mark == "{" else self._items("]", depth):
                self.skip(depth + 1)

    def skip_within_record(self) -> bool:
        """Passes over the array that starts here, unless it ends too far into the file to be part of a record."""
        for _ in self._items("]", 1):
            self.skip(2)
            if self._passed > self._limits.record_bytes:
                return False
        return True

    def first_item(self) -> str:
        """The first character inside the array that starts here."""
        self._read(_WINDOW if len(self._text) - self._at < _WINDOW else 0)
        return found[0] if (found := _VISIBLE.search(self._text, self._at + 1)) else ""

    # With these two, `blocks` can read on from this place.

    def readinto(self, buffer: memoryview) -> int:
        held = self._text[self._at : self._at + len(buffer)].encode("latin-1")
        buffer[: len(held)] = held
        self._at += len(held)
        return len(held) + self._stream.readinto(buffer[len(held) :])

    def peek(self, size: int) -> bytes:
        return self._text[self._at : self._at + size].encode("latin-1") or self._stream.peek(size)

    def records(self) -> Iterator[memoryview]:
        """Yields the array that starts here, as `split_array` does, and moves past it."""
        rest: bytes | None = None  # what was read beyond the array

        def to_closing(data: memoryview) -> int | None:
            nonlocal rest
            if (end := closing_bracket(data)) is not None:
                rest = bytes(data[end:])
            return end

        def cut(data: Buffer, filled: int) -> tuple[int, int] | None:
            end = to_closing(memoryview(data)[:filled])
            return find_cut(data, filled) if end is None else (end, end)

        self._at += 1
        for number, (block, last) in enumerate(blocks(self, self._limits, cut)):
            block = block[: to_closing(block)] if last else block
            if last and rest is None:
                raise DataError("the file is cut off or damaged: its array does not end")
            if rest is None or bytes(block).strip(SPACE):
                yield block
            elif number:
                raise Malformed(0, "the array ends with a comma")
            if rest is not None:
                self._text, self._at = rest.decode("latin-1") + self._text[self._at :], 0
                self._take("]")
                return


def _arrays(document: Document, prefix: str, depth: int) -> Iterator[str]:
    """Stops before each array that keys alone lead to, and yields its path. The caller must pass over it."""
    for key in document.keys(depth):
        if (mark := document.next()) == "{":
            yield from _arrays(document, f"{prefix}{key}.", depth + 1)
        elif mark == "[":
            yield prefix + key
        else:
            document.skip(depth + 1)


def _advice(paths: list[str]) -> str:
    line, others = f"path = {json.dumps(paths[0], ensure_ascii=False)}", ", ".join(paths[1:_PATHS_SHOWN])
    advice = f"To load the array in it, set {line} under [tables.NAME.source], or for infer, --set path={paths[0]}"
    return f"{advice}. It also has arrays at {others}" if others else advice


def split_at(stream: BufferedReader, limits: ReadLimits, path: str) -> Iterator[memoryview]:
    """Yields blocks of comma-separated records, from the array at a path such as `d.results`."""
    document, found, others = Document(stream, limits), False, list[str]()
    if not document.next():
        raise DataError("the file is empty")
    if document.next() != "{":
        raise DataError(f'the file does not start with {{, so it has no {path}. For a plain array, set path = ""')
    for other in _arrays(document, "", 1):
        if other != path:
            others += [other] if len(others) < _PATHS_SHOWN and document.first_item() == "{" else []
            document.skip(1)
        elif found:
            raise DataError(f"the file has two arrays at {path}")
        else:
            found = True
            yield from document.records()
    if document.next():
        raise DataError("the file has text after its outer object. With a path, it must hold only one")
    if not found:
        raise DataError(f"the file has no array at the path {path}" + (f". {_advice(others)}" if others else ""))


def require_lines(stream: BufferedReader, limits: ReadLimits) -> None:
    """Refuses a file that starts with an object, unless another follows. One alone may be an API's error message."""
    document, full, empty = Document(stream, limits), list[str](), list[str]()
    for path in _arrays(document, "", 1):
        paths = {"{": full, "]": empty}.get(document.first_item())
        if paths is not None and len(paths) < _PATHS_SHOWN:
            paths.append(path)
        if not document.skip_within_record():
            break
    else:
        if document.next() == "{":
            return
        if document.next():
            raise DataError("the file has text after its first object, so it is not a JSON array or JSON Lines")
    advice = f"{_advice(full + empty)}. " if full or empty else ""
    raise DataError(f"the file holds one object, not a JSON array. {advice}If it is one row, name the file .jsonl")

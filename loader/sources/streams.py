"""Opens a file as a stream of UTF-8, whatever its compression and encoding."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import xxhash
import zstandard

from loader.contracts import MB
from loader.errors import DataError
from loader.sources import zstd_frames
from loader.support.urls import Location

ZSTD_SUFFIXES = (".zstd", ".zst")


class Text(NamedTuple):
    stream: io.BufferedReader
    progress: Callable[[], int]  # bytes of the file read so far


class _Utf8(io.RawIOBase):
    """Re-encodes a stream of text as UTF-8."""

    def __init__(self, stream: io.BufferedReader, encoding: str) -> None:
        # Like "", this newline translates nothing, and it spares a search for line breaks.
        self._text, self._rest = io.TextIOWrapper(stream, encoding, newline="\n"), b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._rest or self._text.read(2**16).encode()
        size = min(len(data), len(buffer))
        buffer[:size], self._rest = data[:size], data[size:]
        return size


class _Hashed(io.RawIOBase):
    """Hashes a file as it passes, and calls `on_end` with the digest."""

    def __init__(self, file: io.BufferedReader, on_end: Callable[[str], None]) -> None:
        self._file, self._on_end, self._hash = file, on_end, xxhash.xxh3_128()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._file.readinto(buffer):
            self._hash.update(memoryview(buffer)[:size])
        else:
            self._on_end(self._hash.hexdigest())
        return size


class _Framed:
    """Shows a file's bytes to `frames` as they are read."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self.frames = file, zstd_frames.Frames()

    def read(self, size: int) -> bytes:
        self.frames.add(data := self._file.read(size))
        return data


class _Zstd(io.RawIOBase):
    def __init__(self, file: io.BufferedReader, path: Location, window: int) -> None:
        window = min(2**31, max(window, zstd_frames.first_window(path)))  # the memory plan counts the first frame
        decompressor = zstandard.ZstdDecompressor(max_window_size=window)
        framed: Any = _Framed(file)
        self._reader = decompressor.stream_reader(framed, read_across_frames=True)
        self._frames, self._window = framed.frames, window

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = int(self._reader.readinto(buffer))
        except zstandard.ZstdError as error:
            if "too much memory" in str(error):
                raise DataError(
                    f"a zstd frame needs a window of more than {self._window // MB} MB. "
                    "Raise --memory-limit, or compress the file without --long"
                ) from error
            raise DataError(f"the file is damaged, or is not zstd ({error})") from error
        if not size and not self._frames.are_whole:
            raise DataError("the file is cut off: its last zstd frame does not end")
        return size


@contextmanager
def open_text(
    path: Location,
    window: int,
    encoding: str | None = None,
    may_hold_nul: bool = False,
    on_digest: Callable[[str], None] | None = None,
) -> Iterator[Text]:
    """NULs at the start are a sign of UTF-16. If the text `may_hold_nul`, only a byte-order mark is.

    `on_digest` is given the XXH3-128 of the file's bytes, if they are read to the end.
    """
    with path.open("rb") as file:
        stream: io.BufferedReader[Any] = io.BufferedReader(_Hashed(file, on_digest)) if on_digest else file
        if path.suffix.lower() in ZSTD_SUFFIXES:
            stream = io.BufferedReader(_Zstd(stream, path, window))
        elif path.suffix.lower() == ".gz":
            stream = io.BufferedReader(gzip.GzipFile(fileobj=stream))
        try:
            start = stream.peek(4)[:4]
            encoding = encoding or json.detect_encoding(start.replace(b"\0", b" ") if may_hold_nul else start)
            if encoding == "utf-8-sig":
                stream.read(len(codecs.BOM_UTF8))
            elif encoding != "utf-8":
                stream = io.BufferedReader(_Utf8(stream, encoding))
            yield Text(stream, file.tell)
        except UnicodeError as error:
            raise DataError(f"the text is not valid {encoding} ({error})") from error
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise DataError(f"the file is cut off or damaged ({error})") from error

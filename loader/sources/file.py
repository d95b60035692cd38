"""The base class of the file sources."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import xxhash

from loader.catalog import Column
from loader.contracts import Chunk, ReadLimits, Source
from loader.errors import DataError
from loader.sources import zstd_frames
from loader.sources.streams import ZSTD_SUFFIXES
from loader.sources.union import Transformable, UnionSource
from loader.sources.wildcards import is_wildcard, matching_files
from loader.support.fingerprint import describe
from loader.support.urls import READ_BYTES, Location, Url, is_url, location

# For each file that is being watched, its digest once it has been read to the end.
_digests: dict[Location, str | None] = {}


def digest_of(file: Any) -> str:
    algorithm: Any = xxhash.xxh3_128
    return str(hashlib.file_digest(file, algorithm).hexdigest())


def _version(path: Location) -> tuple[object, ...] | None:
    """Returns a value that changes on any write, even one that restores the size and date. A pipe's is constant."""
    try:
        if isinstance(path, Url):
            return path.refresh().st_size, path.stat().version
        found = path.stat()
    except FileNotFoundError:
        return None
    return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns) if stat.S_ISREG(found.st_mode) else ()


@lru_cache(maxsize=1024)
def _remote_window(url: Url, _version: object) -> int:
    """The memory plan asks several times. A file that cannot be read fails its own table, later."""
    with suppress(OSError):
        return zstd_frames.first_window(url)
    return 0


@dataclass(frozen=True)
class FileSource(Transformable):
    file: str | os.PathLike[str] | Url
    columns: str | Sequence[Column] = ()  # by default, the target's
    transforms: Sequence[Any] = field(default=(), repr=False, kw_only=True)
    digest: str | None = field(default=None, repr=False, kw_only=True)  # a manifest's XXH3-128 of the file, in hex

    def __post_init__(self) -> None:
        if is_url(self.file):  # As text, it would show its credentials in a repr.
            object.__setattr__(self, "file", location(self.file))

    @property
    def path(self) -> Location:
        return location(self.file)

    def expanded(self) -> Source | None:
        if not is_wildcard(self.path):
            return None
        files: list[Any] = [replace(self, file=file, transforms=()) for file in matching_files(self.path)]
        return UnionSource(files, transforms=self.transforms)

    @contextmanager
    def watched(self) -> Iterator[Callable[[], None]]:
        """Raises DataError on exit if the file has changed. Yields a function that makes the same check at once."""
        version = _version(self.path)

        def check() -> None:
            if _version(self.path) != version:
                raise DataError("the file changed while it was being read. Run again once it is complete")

        is_outermost = self.path not in _digests
        _digests.setdefault(self.path)
        try:
            yield check
        except Exception:
            check()  # A change can make a file look damaged, so it is reported in place of this error.
            raise
        finally:
            if is_outermost:
                _digests.pop(self.path, None)
        check()

    def _note_digest(self, digest: str) -> None:
        """Checks the content against the manifest, and saves `fingerprint` from reading the file again."""
        if self.digest and digest != self.digest:
            raise DataError("the file's content is not what the manifest describes. Copy or extract it again")
        if self.path in _digests:
            _digests[self.path] = digest

    def chunks(self, limits: ReadLimits) -> Iterator[Chunk]:
        with self.watched() as check:
            for chunk in self._chunks(limits):
                if not isinstance(self.path, Url):  # That would be a request. A caller that stops early is `watching`.
                    check()  # after every chunk, since the caller may stop early
                yield chunk

    def _chunks(self, limits: ReadLimits) -> Iterator[Chunk]:
        raise NotImplementedError

    def size(self) -> int:
        return self.path.stat().st_size

    def memory(self) -> int:
        if not isinstance(path := self.path, Url):
            return zstd_frames.first_window(path)
        return READ_BYTES + (_remote_window(path, path.stat()) if path.suffix.lower() in ZSTD_SUFFIXES else 0)

    def fingerprint(self) -> str:
        """Describes the settings and hashes the content. Dates are ignored, since every CI job has new ones.

        For a URL that would be a second download, so the server's word for the file's version is taken.
        """
        if not (settings := describe(replace(self, file=""))):  # a user's own subclass
            return ""
        if isinstance(self.path, Url):
            version = self.path.refresh().version
            return version and f"{settings} {xxhash.xxh3_128_hexdigest(f'{self.path} {version}'.encode())}"
        if not (digest := _digests.get(self.path)):
            with self.path.open("rb") as file:
                digest = digest_of(file)
        return f"{settings} {digest}"

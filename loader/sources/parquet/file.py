"""A Parquet file as a source. Its work is in batches.py, which only a run with such a file imports."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import IO

from loader.catalog import Column
from loader.contracts import MB, Chunk, ReadLimits
from loader.errors import DataError
from loader.sources.file import FileSource, digest_of
from loader.support.urls import Url

_ARROW_BYTES = 64 * MB  # pyarrow itself, and a batch with its copies


@dataclass(frozen=True)
class ParquetSource(FileSource):
    in_part: bool = field(default=False, repr=False, kw_only=True)  # whether only the first rows will be read

    @property
    def name(self) -> str:
        return f"Parquet:{self.path.name}"

    @property
    def for_preview(self) -> "ParquetSource":
        return replace(self, in_part=True)

    def infer_columns(self) -> list[Column]:
        from loader.sources.parquet import batches
        from loader.sources.scan import locating_errors

        with locating_errors(self.path.name), self._open(whole=False) as file:
            return batches.columns_of(file)

    def memory(self) -> int:
        from loader.sources.parquet import batches

        pages = _ARROW_BYTES
        with suppress(DataError, OSError):  # Reading it will say what is wrong.
            if not isinstance(self.path, Url) or self.path.can_seek():  # Otherwise its footer costs a whole download.
                with self.path.open("rb") as file:
                    pages = batches.page_bytes(file)
        return _ARROW_BYTES + pages + super().memory()

    @contextmanager
    def _open(self, whole: bool) -> Iterator[IO[bytes]]:
        """Parquet is read from its end and then by columns, so a download goes to a temporary file without a name."""
        with self.path.open("rb") as file:
            if isinstance(self.path, Url) and (whole or not self.path.can_seek()):
                with tempfile.TemporaryFile() as copy:
                    shutil.copyfileobj(file, copy, MB)
                    yield copy
            else:
                yield file

    def _chunks(self, limits: ReadLimits) -> Iterator[Chunk]:
        from loader.sources.parquet import batches

        with self._open(whole=not self.in_part) as file:
            if self.digest and not self.in_part:
                file.seek(0)
                self._note_digest(digest_of(file))
            yield from batches.chunks_of(file, limits)

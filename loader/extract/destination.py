"""The destination that writes a `.json.zstd` file for each table, in the order of its source.

Each parser compresses its batches into zstd frames of their own. They arrive in any order, so they wait in one file
and are copied to the real one in order.
"""

import os
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import xxhash
import zstandard

from loader.catalog import TableName
from loader.contracts import POSITION, Allowance, Bytes, Encoder, Outcome, RunContext, Session, Stage, Staged, Writer
from loader.destinations.no_database import NoDatabase

_POSITION = struct.Struct("<q")  # A payload begins with the position of its first row.


def _assembled(folder: Path, stage: Stage) -> Path:
    return folder / f"{stage.name.name}.whole"


class _Files(NoDatabase):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._frames: dict[TableName, list[tuple[int, int, int]]] = {}  # each one's position, offset and size

    def _waiting(self, stage: Stage) -> Path:
        return self._folder / f"{stage.name.name}.frames"

    def stage(self, stage: Stage) -> Stage:
        self._waiting(stage).write_bytes(b"")
        self._frames[stage.name] = []
        return replace(stage, method="json")

    def write(self, stage: Stage, payload: Bytes, rows: int) -> None:
        if stage.name in self._frames:  # The batches of a table that has failed may still arrive.
            with self._waiting(stage).open("ab") as file:
                offset, [position] = file.tell(), _POSITION.unpack_from(payload)
                self._frames[stage.name].append((position, offset, file.write(payload[_POSITION.size :])))

    def publish(self, group: Sequence[Staged]) -> dict[TableName, Outcome]:
        return {staged.table.name: Outcome(rows=self._assemble(staged.stage).encode()) for staged in group}

    def _assemble(self, stage: Stage) -> str:
        """Writes the table's file, and returns its digest."""
        opening, between, closing = map(zstandard.compress, (b"[\n", b",\n", b"\n]\n"))
        digest = xxhash.xxh3_128()
        with (
            self._waiting(stage).open("rb") as frames,
            _assembled(self._folder, stage).open("wb") as out,
        ):

            def put(data: bytes) -> None:
                digest.update(data)
                out.write(data)

            put(opening)
            for number, (_, offset, size) in enumerate(sorted(self._frames[stage.name])):
                frames.seek(offset)
                put((between if number else b"") + frames.read(size))
            put(closing)
            out.flush()
            os.fsync(out.fileno())
        self.discard(stage)
        return digest.hexdigest()

    def discard(self, stage: Stage) -> None:
        self._frames.pop(stage.name, None)
        self._waiting(stage).unlink(missing_ok=True)


@dataclass(frozen=True, eq=False)
class CacheDestination:
    folder: Path  # where the files wait until all of them are whole
    names: Mapping[TableName, str]
    written: dict[TableName, tuple[int, str]] = field(default_factory=dict)  # each table's rows and digest
    name = "Cache"
    embedded = True

    def __reduce__(self) -> tuple[object, ...]:
        """It is sent with every job, and the workers need nothing that grows with the tables."""
        return CacheDestination, (self.folder, {})

    def open(self, run: RunContext) -> Session:
        return _Files(self.folder)

    def writer(self, run: RunContext, session: Session | None, allowance: Allowance) -> Writer:
        assert isinstance(session, _Files)
        return session

    def encoder(self, stage: Stage) -> Encoder:
        from loader.extract.encoding import records  # Only the parsers need pyarrow.

        columns = [column for column in stage.columns if column.name != POSITION]
        compressor = zstandard.ZstdCompressor(write_checksum=True)
        return lambda batch: (
            _POSITION.pack(batch.column(POSITION)[0].as_py()) + compressor.compress(records(batch, columns))
        )

    def receive(self, staged: Staged, rows: bytes) -> None:
        _assembled(self.folder, staged.stage).replace(self.folder / self.names[staged.table.name])
        self.written[staged.table.name] = staged.rows, rows.decode()

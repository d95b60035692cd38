"""Reads a source in the calling process, for as long as the caller wants."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from loader.catalog import Column
from loader.contracts import Chunk, Decoder, Malformed, ReadLimits, Source, Tally
from loader.errors import DataError, explain


@dataclass
class Scanned:
    chunk: Chunk
    decoder: Decoder
    first: int  # the number of its first record, from 0
    count: int
    batches: list[pa.RecordBatch]

    def originals(self, numbers: Sequence[int]) -> list[bytes]:
        return self.decoder.originals(self.chunk.data, [number - self.first for number in numbers]) if numbers else []


@contextmanager
def placing_faults(origin: str) -> Iterator[Tally]:
    """Names the source in any failure. The caller keeps the tally's `records` at those of the chunks it has done."""
    done = Tally()
    try:
        yield done
    except Malformed as error:
        raise DataError(f"{origin}, record {done.records + error.index + 1:,}: {error.reason}") from None
    except Exception as error:
        raise DataError(f"{origin}: {explain(error)}") from None


def scan(source: Source, origin: str, columns: Sequence[Column], chunk_bytes: int) -> Iterator[Scanned]:
    """Decodes in this process. Refusals are left for the load itself to find."""
    with placing_faults(origin) as done:
        for chunk in source.chunks(ReadLimits(chunk_bytes)):
            decoder, tally = chunk.format.decoder(columns), Tally()
            batches = list(decoder.decode(chunk.data, 0, tally))
            yield Scanned(chunk, decoder, done.records, tally.records, batches)
            done.records += tally.records

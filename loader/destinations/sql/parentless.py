"""Reads the staged rows that lack a parent, as refusals. There may be millions, so they are fetched in pages."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from loader.batches.jsontext import as_json
from loader.catalog import TableName
from loader.contracts import CHUNK_SHIFT, INDEX_MASK, MB, POSITION, Outcome, Refusal, Staged
from loader.contracts.refusals import RefusalSpool
from loader.destinations.sql import keys, pages
from loader.destinations.sql.connection import Connection

_PAGE_BYTES = 4 * MB


def record_index(staged: Staged, position: int) -> int:
    """How many of the source's records come before the one at this position."""
    return staged.chunk_starts[position >> CHUNK_SHIFT] + int(position & INDEX_MASK)


def record_columns(db: Connection, staged: Staged) -> dict[str, str]:
    """The expressions that read a row of the stage `s` as a record that can be loaded again, by column."""
    return {
        column.name: db.reloadable(f"s.{db.quote(column.name)}", column.type)
        for column in staged.stage.columns
        if column.name != POSITION and column.name not in staged.left_to_database
    }


def refusals_at(
    db: Connection, staged: Staged, positions: str, parent: TableName, key: Sequence[str]
) -> Iterator[Refusal]:
    """Yields a refusal for each row whose position the query selects, in the source's order."""
    stage, position, columns = db.relation(staged.stage.name), db.quote(POSITION), record_columns(db, staged)
    size = pages.row_bytes(db, (column for column in staged.stage.columns if column.name in columns), "s")
    sizes = f"SELECT s.{position} AS __number, {size} AS __bytes FROM {stage} AS s"
    own = [name for name in key if name in columns]
    for first, last in pages.page_ranges(
        db, f"SELECT * FROM ({sizes}) AS y WHERE __number IN ({positions})", _PAGE_BYTES
    ):
        inside = f"{position} BETWEEN {first} AND {last}"
        where = f"s.{inside} AND s.{position} IN (SELECT q.{position} FROM ({positions}) AS q WHERE q.{inside})"
        page = db.query(f"SELECT s.{position}, {', '.join(columns.values())} FROM {stage} AS s WHERE {where}")
        for place, *values in sorted(page, key=lambda row: row[0]):
            record = dict(zip(columns, values, strict=True))
            reason = f"{parent} has no row for {keys.show_key([record[name] for name in own])}"
            yield Refusal(record_index(staged, place), ", ".join(own), "", "", reason, as_json(record))


def spooled_refusals(outcome: Outcome, staged: Staged, scratch: Path) -> RefusalSpool:
    if not isinstance(outcome.refusals, RefusalSpool):
        outcome.refusals = RefusalSpool(scratch / f"{staged.stage.name.name}{RefusalSpool.SUFFIX}")
    return outcome.refusals

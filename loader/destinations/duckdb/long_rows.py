"""Publishes a table whose rows are so long that a vector of them does not fit in DuckDB's memory.

Such rows must be kept in short row groups, and only a checkpoint ends a row group early. No transaction can hold one.
So the publish runs twice, with a short stand-in for each long value:

1. The first transaction finds the table's new rows, saves them, and is rolled back.
2. A successor of the table is filled with them a page at a time, with the real values.
3. The second transaction does as the first did, and then puts the successor in the table's place.
"""

import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from loader.catalog import MAX, Column, Table
from loader.contracts import MB, Spool, Staged
from loader.destinations.duckdb.connection import DuckConnection, translated
from loader.destinations.duckdb.lengths import longest_row
from loader.destinations.sql import pages
from loader.destinations.sql.dialect import RestartTransaction
from loader.destinations.sql.keys import cleared_columns
from loader.errors import TargetError
from loader.support.vectors import VECTOR

_ENGINE_SHARE = 8  # A sort or a join holds several copies of a vector.
_CHARACTER_BYTES = 3  # the most that UTF-8 takes for each unit of a declared length
_PAGE_SHARE, _MOST_PAGE_BYTES = 12, 16 * MB
_SHORT_ROW, _SHORT_VALUE = 2048, 80  # Values stay as they are up to their share of such a row, or this length.


def _carried_columns(staged: Staged) -> list[Column]:
    """The columns that may be long, and whose values a transfer only copies or tests for equality."""
    options = staged.options
    keys = {*options.natural_key, options.newer}
    for reference in options.references:
        keys.update([reference.column, reference.parent_column], *reference.match)
    for key in staged.table.foreign_keys:  # These are cleared in the stage after the stand-ins have been made.
        keys.update(cleared_columns(staged.table, options, key.columns))
    return [
        column
        for column in filter(pages.may_be_long, staged.table.writable)
        if column.name not in keys and not (column.type.is_padded or column.type.is_number_as_text)
    ]


def is_repeatable(staged: Staged, group: Sequence[Staged]) -> bool:
    """Whether a second transaction is sure to give the table the same rows, made of values that exist already."""
    references = staged.options.references
    if any(other.options.before for other in group) and (references or staged.options.mode != "replace"):
        return False
    return not any(  # A default may be random.
        other.table.name == one.parent
        and one.parent_column in other.left_to_database
        and not other.table.column(one.parent_column).identity
        for one in references
        for other in group
    )


def may_have_long_rows(db: DuckConnection, table: Table) -> bool:
    """Whether the columns' types allow them."""
    lengths = [column.type.length for column in filter(pages.may_be_long, table.columns)]
    return MAX in lengths or VECTOR * _CHARACTER_BYTES * sum(lengths) > db.allowance.engine_bytes // _ENGINE_SHARE


def has_long_rows(db: DuckConnection, staged: Staged, has_old_rows: bool) -> bool:
    """Whether the longest rows that could meet in a vector are too much. A merge also reads the rows that it meets."""
    most, count = db.allowance.engine_bytes // _ENGINE_SHARE, min(VECTOR, staged.rows)
    columns = _carried_columns(staged)
    sources = {db.relation(staged.stage.name): [c for c in columns if c.name in staged.supplied]}
    if has_old_rows and staged.options.mode == "merge":
        sources[db.relation(staged.table.name)] = columns
    for relation, own in sources.items():
        if own and count * longest_row(db, relation, [column.name for column in own]) > most:
            longest = f"SELECT {pages.row_bytes(db, own, 's')} AS n FROM {relation} AS s ORDER BY 1 DESC LIMIT {count}"
            if db.query(f"SELECT COALESCE(SUM(n), 0) FROM ({longest})")[0][0] > most:
                return True
    return False


class LongRows:
    def __init__(self, db: DuckConnection, staged: Staged, has_old_rows: bool, create: Callable[[Table], None]) -> None:
        self._db, self._staged, self._create = db, staged, create
        self._columns, name = _carried_columns(staged), staged.stage.name.name
        self._stage, self._table = db.relation(staged.stage.name), db.relation(staged.table.name)
        self._successor = replace(staged.table, name=replace(staged.stage.name, name=f"{name}_successor"))
        self._mark = secrets.token_hex(8)  # It begins every stand-in, and no real value.
        self._sources = [(self._stage, [column for column in self._columns if column.name in staged.supplied])]
        self._sources += [(self._table, self._columns)] if has_old_rows else []
        # For each source, a table has the stand-ins by rowid.
        self._shortened = [db.quote(f"{name}_short{number}") for number in range(len(self._sources))]
        self._rows, self._places = db.quote(f"{name}_rows"), db.quote(f"{name}_places")
        assert db.spill
        self._saved = Spool(db.spill / name, ())
        self._is_saved = self._is_filled = False

    def prepare(self) -> None:
        db, short = self._db, max(_SHORT_VALUE, _SHORT_ROW // len(self._columns))
        db.execute("CHECKPOINT")  # The first may change rowids, by dropping row groups that have no rows left.
        for shortened, (relation, columns) in zip(self._shortened, self._sources, strict=True):
            selected = ["rowid AS __row"]
            for column in columns:
                name, length = db.quote(column.name), db.byte_length(db.quote(column.name), column.type)
                # Only a merge compares values. Otherwise any text will do that tells them apart.
                token = (
                    f"sha256({name})"
                    if self._staged.options.mode == "merge"
                    else f"'{relation == self._stage}' || rowid"
                )
                stand_in = self._typed(f"'{self._mark}' || {token}", column)
                selected.append(f"CASE WHEN {length} > {short} THEN {stand_in} ELSE {name} END AS {name}")
                selected.append(
                    f"CASE WHEN {length} > {short} THEN {length} END AS __bytes{self._columns.index(column)}"
                )
            db.execute(f"CREATE TEMP TABLE {shortened} AS SELECT {', '.join(selected)} FROM {relation}")

    @staticmethod
    def _typed(text: str, column: Column) -> str:
        return f"encode({text})" if column.type.family == "binary" else text

    def _with_stand_ins(self, number: int) -> str:
        relation, columns = self._sources[number]
        changes = ", ".join(f"h.{name} AS {name}" for name in (self._db.quote(column.name) for column in columns))
        joined = f"{relation} AS s JOIN {self._shortened[number]} AS h ON h.__row = s.rowid"
        return f"SELECT s.*{changes and f' REPLACE ({changes})'} FROM {joined}"

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        """Inside this, the stage and the table have stand-ins. Afterwards the table has the real values."""
        from loader.batches import spool  # Most commands that open a session need no Arrow.

        db = self._db
        db.execute(f"CREATE OR REPLACE TABLE {self._stage} AS {self._with_stand_ins(0)}")
        if len(self._sources) > 1:
            db.execute(f"CREATE TEMP TABLE {self._rows} AS {self._with_stand_ins(1)}")
            db.execute(f"DROP TABLE {self._table}")
            self._create(self._staged.table)
            db.execute(f"INSERT INTO {self._table} BY NAME SELECT * FROM {self._rows}")
            db.execute(f"DROP TABLE {self._rows}")
        yield
        if not self._is_filled:
            self._saved.folder.mkdir(parents=True, exist_ok=True)
            for batch in db.stream(f"SELECT * FROM {self._table}"):
                spool.append(self._saved.folder, batch)
            self._is_saved = True
            raise RestartTransaction
        db.execute(f"DROP TABLE {self._table}")
        db.execute(
            f"ALTER TABLE {db.relation(self._successor.name)} RENAME TO {db.quote(self._staged.table.name.name)}"
        )

    def fill_successor(self) -> None:
        """Call this between the transactions."""
        if self._is_filled or not self._is_saved:
            return
        db, numbers = self._db, range(len(self._columns))
        self._create(self._successor)
        if any(self._saved.folder.iterdir()):
            self._locate_values()
            size = " + ".join([str(16 * len(self._staged.table.columns)), *(f"__bytes{n}" for n in numbers)])
            page_bytes = min(_MOST_PAGE_BYTES, db.allowance.engine_bytes // _PAGE_SHARE)
            sizes = f"SELECT __row AS __number, {size} AS __bytes FROM {self._places}"
            for first, last in pages.page_ranges(db, sizes, page_bytes):
                self._copy_page(first, last)
            db.execute(f"DROP TABLE {self._rows}")
        self._is_filled = True

    def _locate_values(self) -> None:
        """Reads the saved rows, and notes each value's size and place: twice its rowid, plus its source's number."""
        from loader.batches import spool

        db, selected, joins = self._db, ["r.rowid AS __row"], []
        for n, column in enumerate(self._columns):
            name = db.quote(column.name)
            found = [
                f"SELECT {name} AS k, 2 * __row + {source} AS place, __bytes{n} AS size "
                f"FROM {self._shortened[source]} WHERE __bytes{n} > 0"
                for source, (_, columns) in enumerate(self._sources)
                if column in columns
            ] or [f"SELECT {self._typed('NULL', column)} AS k, 0 AS place, 0 AS size"]
            places = f"SELECT k, MIN(place) AS place, MIN(size) AS size FROM ({' UNION ALL '.join(found)}) GROUP BY k"
            joins.append(f"LEFT JOIN ({places}) AS v{n} ON v{n}.k = r.{name}")
            size = f"COALESCE(v{n}.size, {db.byte_length(f'r.{name}', column.type)}, 0)"
            selected += [f"v{n}.place AS __place{n}", f"{size} AS __bytes{n}"]
        with translated():
            db.raw.register("_loader_saved", spool.batches(self._saved))
            db.execute(f"CREATE TEMP TABLE {self._rows} AS SELECT * FROM _loader_saved")
            db.raw.unregister("_loader_saved")
        located = f"SELECT {', '.join(selected)} FROM {self._rows} AS r {' '.join(joins)}"
        db.execute(f"CREATE TEMP TABLE {self._places} AS {located}")

    def _copy_page(self, first: int, last: int) -> None:
        """Each long column's join needs memory too, so a page that does not fit is halved."""
        try:
            self._copy(f"BETWEEN {first} AND {last}")
        except TargetError as error:
            if not error.shortage or first == last:
                raise
            self._copy_page(first, middle := (first + last) // 2)
            self._copy_page(middle + 1, last)
        else:
            self._db.execute("CHECKPOINT")

    def _copy(self, between: str) -> None:
        db, page = self._db, f"(SELECT * FROM {self._places} WHERE __row {between})"
        rows_of_page = f"(SELECT *, rowid AS __row FROM {self._rows} WHERE rowid {between}) AS r"
        joins = [f"JOIN {page} AS p ON p.__row = r.__row"]
        values = {column.name: f"r.{db.quote(column.name)}" for column in self._staged.table.writable}
        for n, column in enumerate(self._columns):
            places = [place for (place,) in db.query(f"SELECT DISTINCT __place{n} FROM {page} WHERE __place{n} >= 0")]
            found = [
                f"SELECT 2 * rowid + {source} AS place, {db.quote(column.name)} AS v FROM {relation} "
                f"WHERE rowid BETWEEN {min(rows)} AND {max(rows)} AND rowid IN ({', '.join(map(str, rows))})"
                for source, (relation, _) in enumerate(self._sources)
                if (rows := [place // 2 for place in places if place % 2 == source])
            ]
            if found:
                joins.append(f"LEFT JOIN ({' UNION ALL '.join(found)}) AS v{n} ON v{n}.place = p.__place{n}")
                lost = "error('a long value was lost')"
                own = values[column.name]
                values[column.name] = f"CASE WHEN p.__place{n} IS NULL THEN {own} ELSE COALESCE(v{n}.v, {lost}) END"
        select = f"SELECT {', '.join(values.values())} FROM {rows_of_page} {' '.join(joins)} ORDER BY r.__row"
        db.execute(db.insert(self._successor.name, values, select))

    def close(self) -> None:
        shutil.rmtree(self._saved.folder, ignore_errors=True)
        for table in (*self._shortened, self._rows, self._places, self._db.relation(self._successor.name)):
            self._db.execute(f"DROP TABLE IF EXISTS {table}")

"""The key checks of the `check` command. They go on past a fault, and count the rows that have each kind."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from loader.catalog import Catalog, ForeignKey, TableName
from loader.contracts import POSITION, Outcome, Staged
from loader.contracts.refusals import EXAMPLES
from loader.destinations.sql import future_rows, keys
from loader.destinations.sql.dialect import SqlDialect
from loader.destinations.sql.guarding import refuse_warnings
from loader.destinations.sql.orphan_handler import OrphanHandler
from loader.destinations.sql.parentless import record_index
from loader.errors import DataError
from loader.results import Fault


class KeyFaults:
    """Gives each table's outcome its faults, and the error for the first of them. It touches only the stages."""

    def __init__(
        self, dialect: SqlDialect, tables: Catalog, group: Sequence[Staged], outcomes: Mapping[TableName, Outcome]
    ) -> None:
        self._dialect, self._db, self._tables, self._outcomes = dialect, dialect.db, tables, outcomes
        self._members = {staged.table.name: staged for staged in group}
        # The keys of a source that was not read to its end would show faults that it does not have.
        self._whole = {name: staged for name, staged in self._members.items() if not staged.is_partial}

    def find(self, scratch: Path) -> None:
        """A stage's `detail` may hold warnings to pass on."""
        for name, staged in self._members.items():
            self._outcomes[name].warnings += staged.stage.detail or ()
        self._handle_orphans(scratch)
        for staged in self._whole.values():
            for columns, what, nulls_distinct in _unique_keys(staged):
                self._find_repeats(staged, columns, what, nulls_distinct)
            for _, key in keys.declared_keys([staged.table], self._tables):
                if key.enabled:
                    self._find_orphans(staged, key)
            options, natural = staged.options, staged.options.natural_key
            if options.mode == "merge" and not options.keep_last and natural:
                self._find_repeats(staged, natural, f"key ({', '.join(natural)})", nulls_distinct=False)
            try:
                refuse_warnings([staged], self._outcomes, check_only=True)
            except DataError as error:
                self._fail(staged, str(error))

    def _handle_orphans(self, scratch: Path) -> None:
        group = list(self._whole.values())
        handler = OrphanHandler(self._dialect, self._tables, group, self._outcomes, scratch, check_only=True)
        pending = dict(self._whole)
        for name in self._whole:
            while True:
                try:
                    handler.apply(name, pending)
                    break
                except DataError as error:
                    # The orphans that were too many stay in their stage, where they are counted with the other faults.
                    failed = pending[TableName(*error.table) if error.table else name]
                    self._fail(failed, str(error))
                    pending[failed.table.name] = replace(failed, options=replace(failed.options, orphans="fail"))
        handler.finish()

    def _fail(self, staged: Staged, message: str, fault: Fault | None = None) -> None:
        outcome = self._outcomes[staged.table.name]
        outcome.error = outcome.error or DataError(f"{staged.origin}: {message}")
        outcome.faults += [fault] if fault else []

    def _find_repeats(self, staged: Staged, columns: Sequence[str], what: str, nulls_distinct: bool) -> None:
        db, dialect, table = self._db, self._dialect, staged.table
        if not (rows := future_rows.new_rows(db, staged, columns)):
            return
        if nulls_distinct:
            rows = f"(SELECT * FROM {rows} WHERE {' AND '.join(f'{db.quote(name)} IS NOT NULL' for name in columns)})"
        if dialect.is_surely_unique(rows, table, columns):
            return
        key, position = keys.comparable(db, table, columns), db.quote(POSITION)
        groups = f"FROM {rows} AS t GROUP BY {key} HAVING COUNT(*) > 1"
        found = db.query(db.first(EXAMPLES, f"SELECT MIN({position}), COUNT(*), {key} {groups} ORDER BY 1"))
        if not found:
            self._outcomes[table.name].warnings += dialect.near_repeats(rows, table, columns)
            return
        [(total,)] = db.query(f"SELECT SUM(n) FROM (SELECT COUNT(*) AS n {groups}) AS g")
        shown = {first: f"{keys.show_key(values)} in {count} rows" for first, count, *values in found}
        examples = [f"{text}, first in {staged.record(record_index(staged, first))}" for first, text in shown.items()]
        fault = Fault("repeated key", what, "repeated", int(total), examples)
        self._fail(staged, f"duplicate {what} of {table.name}: {', '.join(shown.values())}", fault)

    def _find_orphans(self, staged: Staged, key: ForeignKey) -> None:
        db, name, parent = self._db, staged.table.name, self._members.get(key.parent)
        if not parent or parent.options.mode != "replace" or not keys.is_stored(name, key, self._tables):
            return
        if parent.is_partial:
            self._outcomes[name].warnings.append(f"not checked: {key} ({key.parent} could not be read to its end)")
            return
        # A load may skip a row that is older than the table's, and it clears the keys that `orphans` lets it clear.
        if staged.options.newer or keys.cleared_columns(staged.table, staged.options, key.columns):
            return
        children = future_rows.new_rows(db, staged, key.columns)
        parents = future_rows.new_rows(db, parent, key.parent_columns)
        if not (children and parents):
            return
        orphans = keys.orphans(db, children, parents, key, keys.key_types(key, self._tables))
        select = f"SELECT {db.names([POSITION, *key.columns], 'c')} FROM {orphans} ORDER BY 1"
        if found := db.query(db.first(EXAMPLES, select)):
            reason = f"no parent in {key.parent}"
            if parent.refused or self._outcomes[key.parent].refusals:
                reason += ", which has refused rows"
            examples = [f"{staged.record(record_index(staged, at))}: {keys.show_key(values)}" for at, *values in found]
            message = keys.orphans_message([row[1:] for row in found], name, key, keys.orphans_advice(staged))
            self._fail(staged, message, Fault("orphan", str(key), reason, db.count(orphans), examples))


def _unique_keys(staged: Staged) -> Iterator[tuple[Sequence[str], str, bool]]:
    """A merge may update rows and leave their keys alone, so only its natural key is judged from the file."""
    for index in staged.table.unique_keys if staged.options.mode != "merge" else ():
        yield index.columns, str(index), index.nulls_distinct

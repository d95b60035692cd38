"""Carries out the `orphans` setting: rejects the staged rows whose parent is absent, or clears their keys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from loader.catalog import Catalog, ForeignKey, TableName
from loader.catalog.graph import reachable
from loader.contracts import POSITION, Outcome, Staged
from loader.destinations.sql import future_rows, keys
from loader.destinations.sql.blame import blaming
from loader.destinations.sql.dialect import SqlDialect
from loader.destinations.sql.parentless import spooled_refusals
from loader.destinations.sql.rejected_rows import RejectedRows
from loader.destinations.sql.staged_rows import StagedRows
from loader.errors import DataError

Pending = Mapping[TableName, Staged]


@dataclass(frozen=True)
class _Link:
    """One foreign key of a staged table."""

    child: Staged
    key: ForeignKey
    cleared: Sequence[str]  # the columns that are set to NULL in an orphan; if there are none, it is rejected


class OrphanHandler:
    """Works on the stages of one group. With `check_only`, the target's rows are unknown, and only stages are read."""

    def __init__(
        self,
        dialect: SqlDialect,
        tables: Catalog,
        group: Sequence[Staged],
        outcomes: Mapping[TableName, Outcome],
        scratch: Path,
        check_only: bool = False,
    ) -> None:
        self._dialect, self._db, self._tables, self._group = dialect, dialect.db, tables, group
        self._outcomes, self._scratch, self._check_only = outcomes, scratch, check_only
        self._rejected: dict[TableName, RejectedRows] = {}
        self._parents_of = {s.table.name: [key.parent for key in s.table.foreign_keys] for s in group}

    def finish(self) -> None:
        """Drops the tables that hold the rejected rows. After an error, the rollback removes them."""
        for rejected in self._rejected.values():
            rejected.drop()

    def apply(self, name: TableName, pending: Pending) -> None:
        """Call this just before a table's rows move. `pending` has it and the tables whose rows have not moved yet.

        A parent that is still pending is in a cycle with the table, so its orphans are dealt with at the same time.
        """
        if pending[name].options.orphans == "fail":
            return
        ancestors = reachable(self._parents_of, [name], within=pending)
        cycle = [pending[other] for other in ancestors if pending[other].options.orphans != "fail"]
        links = [link for staged in cycle for link in self._links(staged)]
        for staged in cycle if links else ():
            self._dialect.prepare_joins(staged)
        # Each round may take away the parents of more rows, but only where a parent is still in its stage.
        repeats = any(link.key.parent in pending for link in links)
        while True:
            changed = self._refuse_unknown_references(pending[name], pending)
            changed += sum(self._reject(link, pending) for link in links if not link.cleared)
            # Keys are cleared last, so that a rejected row keeps its values and is not counted as changed.
            if not (changed and repeats):
                changed = sum(self._clear(link, pending) for link in links if link.cleared)
            if not (changed and repeats):
                break
        for staged in cycle:
            if rejected := self._rejected.get(staged.table.name):
                with blaming(staged.table.name):
                    self._refuse_shifted_ids(staged)
                    rejected.report(spooled_refusals(self._outcomes[staged.table.name], staged, self._scratch))

    def _links(self, staged: Staged) -> Iterator[_Link]:
        filled = [(reference.column,) for reference in staged.options.references]  # These find their own parents.
        for child, key in keys.declared_keys([staged.table], self._tables):
            if key.enabled and key.columns not in filled and keys.is_stored(child, key, self._tables):
                yield _Link(staged, key, keys.cleared_columns(staged.table, staged.options, key.columns))

    def _refuse_unknown_references(self, staged: Staged, pending: Pending) -> int:
        """A row that `references` refuses may be the parent of another under a plain key, so it must go first."""
        if self._check_only or not staged.options.references or staged.options.delete_missing:
            return 0
        rows = StagedRows(self._db, staged, pending, self._tables)
        return rows.refuse_unknown_parents(self._outcomes[staged.table.name], self._scratch)

    def _children(self, link: _Link, pending: Pending) -> str | None:
        staged, columns = link.child, link.key.columns
        if self._check_only or not any(reference.column in columns for reference in staged.options.references):
            return future_rows.staged_rows(self._db, staged, columns)
        rows = StagedRows(self._db, staged, pending, self._tables)
        return f"(SELECT * FROM {rows.relation})" if rows.values.keys() >= set(columns) else None

    def _parents(self, key: ForeignKey, pending: Pending) -> str | None:
        if not (parent := pending.get(key.parent)):
            return None if self._check_only else self._db.only(key.parent)
        if self._check_only and parent.options.mode != "replace":
            return None
        return future_rows.all_rows(self._db, parent, key.parent_columns)

    def _orphans(self, link: _Link, pending: Pending) -> str | None:
        """The query for the positions of the key's orphans. It is None where they cannot be told from the stages."""
        db, key = self._db, link.key
        children, parents = self._children(link, pending), self._parents(key, pending)
        if not (children and parents):
            return None
        kinds = keys.key_types(key, self._tables)
        query = f"SELECT c.{db.quote(POSITION)} FROM {keys.orphans(db, children, parents, key, kinds)}"
        if link.child.options.orphans != "cascade":
            return query
        # This table's own orphans still fail it. Only the children of rejected rows follow them.
        rejected = self._rejected.get(key.parent)
        if not (rejected and (lost := rejected.rows(key.parent_columns))):
            return None
        return f"{query} AND {keys.has_parent(db, lost, key, kinds)}"

    def _reject(self, link: _Link, pending: Pending) -> int:
        name = link.child.table.name
        with blaming(name):
            if not (orphans := self._orphans(link, pending)):
                return 0
            if name not in self._rejected:
                self._rejected[name] = RejectedRows(self._db, link.child, self._tables, self._scratch)
            return self._rejected[name].take(orphans, link.key)

    def _clear(self, link: _Link, pending: Pending) -> int:
        db, staged = self._db, link.child
        columns = [name for name in link.cleared if name in staged.supplied]
        with blaming(staged.table.name):
            if not (columns and (orphans := self._orphans(link, pending))):
                return 0
            nulls = ", ".join(f"{db.quote(name)} = NULL" for name in columns)
            count = db.execute(
                f"UPDATE {db.relation(staged.stage.name)} SET {nulls} WHERE {db.quote(POSITION)} IN ({orphans})"
            )
        for name in columns if count else ():
            self._outcomes[staged.table.name].changes[keys.CLEARED, name] += count
        return count

    def _refuse_shifted_ids(self, parent: Staged) -> None:
        """Generated ids close up over a rejected row, so a file that gives such ids would point at the wrong rows."""
        db, name = self._db, parent.table.name
        if parent.options.mode != "replace" or not self._rejected[name].count:
            return
        for child in self._group:
            for _, key in keys.declared_keys([child.table], self._tables):
                if key.parent == name and parent.left_to_database.intersection(key.parent_columns):
                    given = [f"{db.quote(column)} IS NOT NULL" for column in key.columns if column in child.supplied]
                    if len(given) == len(key.columns) and db.count(
                        f"{db.relation(child.stage.name)} WHERE {' AND '.join(given)}"
                    ):
                        raise DataError(
                            f"the ids of {name} would close up over its rejected orphans, so the rows of "
                            f"{child.table.name} would point at the wrong ones. Give the ids, or use references"
                        )

"""The features that make a SQL Server table special: temporal, graph, ledger, replicated and the like."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from loader.catalog import Table, TableName
from loader.destinations.sql.connection import Connection

# The values of ledger_type and history_retention_period_unit in sys.tables.
_LEDGER_HISTORY, _UPDATABLE_LEDGER, _APPEND_ONLY_LEDGER = 1, 2, 3
_RETENTION_UNITS = {3: "DAYS", 4: "WEEKS", 5: "MONTHS", 6: "YEARS"}
_LONGEST_LIST = 100
INDEXED_VIEW_TABLES = (
    "SELECT d.referenced_id FROM sys.sql_expression_dependencies AS d "
    "JOIN sys.views AS v ON v.object_id = d.referencing_id JOIN sys.indexes AS i ON i.object_id = v.object_id "
    "WHERE d.referencing_class = 1 AND d.referenced_class = 1 AND i.index_id = 1"
)
ROW_FILTERED_TABLES = (
    "SELECT p.target_object_id FROM sys.security_predicates AS p "
    "JOIN sys.security_policies AS s ON s.object_id = p.object_id WHERE s.is_enabled = 1 AND p.predicate_type = 0"
)
HISTORY = "it is the history of a temporal or ledger table, which only the server may write"
HIDDEN_ROWS = (
    "it can only be emptied by DELETE, and row-level security hides some of its rows from this login, so they "
    "would stay. Use a login that sees them all, or turn the security policy off in a script before the run"
)


@dataclass(frozen=True)
class Versioning:
    """What it takes to turn a temporal table's versioning back on."""

    history: TableName
    retention: str = ""  # An example is "6 MONTHS". It is empty where history is kept for ever.


@dataclass(frozen=True)
class Features:
    """An ordinary table has none of these."""

    versioning: Versioning | None = None
    may_stop_versioning: bool = False  # This login has CONTROL of the table and of its history.
    is_history: bool = False  # It is the history of a temporal or a ledger table.
    is_memory_optimized: bool = False
    is_ledger: bool = False
    is_append_only: bool = False
    is_edge: bool = False
    may_have_edges: bool = False  # It is a node table, in a database that has edge tables.
    is_replicated: bool = False  # Change data capture counts as replication.
    has_indexed_view: bool = False
    has_encrypted_columns: bool = False
    has_row_filter: bool = False  # An enabled security policy filters its rows.

    @property
    def needs_delete(self) -> bool:
        """Whether the server would refuse to truncate the table."""
        stays_versioned = self.versioning is not None and not self.may_stop_versioning
        return stays_versioned or self.is_ledger or self.is_replicated or self.has_indexed_view


def with_refusals(table: Table, features: Features, hides_rows: bool = False) -> Table:
    """The table, with the reason why it cannot be loaded or cannot be replaced, if there is one."""
    unwritable = irreplaceable = ""
    if features.is_history:
        unwritable = HISTORY
    elif features.is_memory_optimized:
        unwritable = (
            "it is memory-optimized, and the loader publishes only to tables on disk. Load an ordinary table, "
            "and copy its rows over in a script after the run"
        )
    elif features.is_edge:
        unwritable = (
            "it is a graph edge table, whose rows need the server's own node ids. Load an ordinary table, "
            "and make the edges from it in an after script"
        )
    elif features.has_encrypted_columns:
        unwritable = "it has Always Encrypted columns, which the server cannot fill from a staging table"
    elif features.is_append_only:
        irreplaceable = 'it is an append-only ledger table. Set mode = "append"'
    elif features.may_have_edges:
        irreplaceable = 'it is a graph node table, and new nodes would lose the edges of the old. Set mode = "merge"'
    elif hides_rows and features.needs_delete:
        irreplaceable = HIDDEN_ROWS
    return replace(table, unwritable=unwritable, irreplaceable=irreplaceable)


def with_column_limit(table: Table, most_columns: int) -> Table:
    """A stage has the table's columns and one more, for each row's position in its source."""
    staged = sum(column.type.family != "other" for column in table.writable)
    if staged < most_columns:
        return table
    reason = f"its {staged:,} columns leave no room for the one that staging adds, as a table may have {most_columns:,}"
    return replace(table, unwritable=table.unwritable or reason)


def columns_if_present(db: Connection, view: str, alias: str, *names: str) -> list[str]:
    """Columns of a sys view for a select list, with 0 in place of those that this version of the server lacks."""
    lengths = ", ".join(f"COL_LENGTH('{view}', '{name}')" for name in names)
    [found] = db.query(f"SELECT {lengths}")
    return [f"COALESCE({alias}.{name}, 0)" if length else "0" for name, length in zip(names, found, strict=True)]


def among(column: str, ids: Collection[int]) -> str:
    """A condition that spares the server the other tables' rows. A long list would cost more than it saves."""
    return f"{column} IN ({', '.join(map(str, ids)) or 'NULL'})" if len(ids) <= _LONGEST_LIST else "1 = 1"


def _has_control(object_id: str) -> str:
    name = f"QUOTENAME(OBJECT_SCHEMA_NAME({object_id})) + N'.' + QUOTENAME(OBJECT_NAME({object_id}))"
    return f"HAS_PERMS_BY_NAME({name}, 'OBJECT', 'CONTROL') = 1"


def _under_indexed_views(db: Connection) -> set[int]:
    """Only an owner may read the dependencies. Any other login finds out when its TRUNCATE is refused."""
    if db.query("SELECT HAS_PERMS_BY_NAME('sys.sql_expression_dependencies', 'OBJECT', 'SELECT')") != [(1,)]:
        return set()
    return {table_id for (table_id,) in db.query(INDEXED_VIEW_TABLES)}


def _with_row_filters(db: Connection) -> set[int]:
    if db.query("SELECT OBJECT_ID('sys.security_predicates')") == [(None,)]:
        return set()
    return {table_id for (table_id,) in db.query(ROW_FILTERED_TABLES)}


def read_features(db: Connection, names: dict[int, TableName]) -> dict[TableName, Features]:
    newer = ("is_node", "is_edge", "ledger_type", "history_retention_period", "history_retention_period_unit")
    rows = db.query(
        f"SELECT t.object_id, {', '.join(columns_if_present(db, 'sys.tables', 't', *newer))}, "
        "t.temporal_type, t.history_table_id, t.is_memory_optimized, "
        f"CASE WHEN t.temporal_type = 2 AND {_has_control('t.object_id')} AND {_has_control('t.history_table_id')} "
        "THEN 1 ELSE 0 END, "
        "CASE WHEN t.is_replicated = 1 OR t.is_merge_published = 1 OR t.is_tracked_by_cdc = 1 THEN 1 ELSE 0 END "
        f"FROM sys.tables AS t WHERE {among('t.object_id', names)}"
    )
    columns = f"SELECT object_id FROM sys.columns WHERE encryption_type IS NOT NULL AND {among('object_id', names)}"
    encrypted = {table_id for (table_id,) in db.query(columns)}
    viewed, filtered, has_edges = _under_indexed_views(db), _with_row_filters(db), any(row[2] for row in rows)
    found = {}
    for table_id, node, edge, ledger, period, unit, temporal, history, in_memory, controlled, replicated in rows:
        if table_id not in names:
            continue
        retention = f"{period} {_RETENTION_UNITS[unit]}" if unit in _RETENTION_UNITS else ""
        found[names[table_id]] = Features(
            versioning=Versioning(names[history], retention) if temporal == 2 and history in names else None,
            may_stop_versioning=bool(controlled),
            is_history=temporal == 1 or ledger == _LEDGER_HISTORY,
            is_memory_optimized=bool(in_memory),
            is_ledger=ledger in (_UPDATABLE_LEDGER, _APPEND_ONLY_LEDGER),
            is_append_only=ledger == _APPEND_ONLY_LEDGER,
            is_edge=bool(edge),
            may_have_edges=bool(node) and has_edges,
            is_replicated=bool(replicated),
            has_indexed_view=table_id in viewed,
            has_encrypted_columns=table_id in encrypted,
            has_row_filter=table_id in filtered,
        )
    return found


def hides_rows(db: Connection, table: TableName) -> bool:
    """Whether the table stores more rows than this login can see."""
    return db.count(db.relation(table)) < stored_rows(db, table)


def stored_rows(db: Connection, table: TableName) -> int:
    """Row-level security does not filter sys.partitions."""
    [(stored,)] = db.query(
        "SELECT SUM(p.rows) FROM sys.partitions AS p WHERE p.object_id = OBJECT_ID(?) AND p.index_id IN (0, 1)",
        db.relation(table),
    )
    return int(stored or 0)

"""The sequences behind PostgreSQL's identity columns, serial columns and nextval defaults."""

from dataclasses import dataclass

from loader.destinations.sql.connection import Connection
from loader.destinations.sql.portable import literal
from loader.destinations.sql.sequences import IdSequence

# Each column whose default is a sequence's next value, and each identity column. A partition's rows take their
# ids from the partitioned table above it, so that table's identity is listed for the partition too.
_USES = r"""
WITH drawn AS NOT MATERIALIZED (
    SELECT a.adrelid AS relid, a.adnum AS attnum, d.refobjid AS seqid, false AS is_identity,
        pg_get_expr(a.adbin, a.adrelid) ~ '^\(*nextval\(''([^'']|'''')*''::regclass\)(\)::[a-z ]+(\([0-9,]+\))?)*$'
            AS is_plain
    FROM pg_attrdef AS a JOIN pg_depend AS d ON d.classid = 'pg_attrdef'::regclass AND d.objid = a.oid
    WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid IN (SELECT seqrelid FROM pg_sequence)
), owned AS NOT MATERIALIZED (
    SELECT refobjid AS relid, refobjsubid AS attnum, objid AS seqid, deptype = 'i' AS is_identity FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i')
        AND objid IN (SELECT seqrelid FROM pg_sequence)
), uses AS (
    SELECT relid, relid AS holder, attnum, seqid, is_identity FROM drawn WHERE is_plain
    UNION SELECT COALESCE(p.relid::oid, o.relid), o.relid, attnum, seqid, true
    FROM owned AS o LEFT JOIN pg_partition_tree(o.relid) AS p ON true WHERE is_identity AND {}
)
SELECT u.relid, a.attname, format('%I.%I', n.nspname, c.relname), seqincrement, seqmin, seqmax, seqstart,
    u.is_identity,
    EXISTS (SELECT FROM owned AS o WHERE (o.relid, o.attnum, o.seqid) = (u.relid, u.attnum, u.seqid))
        AND NOT EXISTS (
            SELECT FROM drawn AS d WHERE d.seqid = u.seqid AND (d.relid, d.attnum) <> (u.relid, u.attnum)
                AND d.relid NOT IN (SELECT relid FROM pg_partition_tree(u.relid) WHERE level > 0)
        ),
    pg_has_role(c.relowner, 'USAGE'), has_sequence_privilege(c.oid, 'SELECT'), has_sequence_privilege(c.oid, 'UPDATE')
FROM uses AS u JOIN pg_sequence ON seqrelid = u.seqid JOIN pg_class AS c ON c.oid = u.seqid
JOIN pg_namespace AS n ON n.oid = c.relnamespace
JOIN pg_attribute AS a ON a.attrelid = u.holder AND a.attnum = u.attnum
"""


@dataclass
class PostgresSequence(IdSequence):
    start: int
    is_identity: bool
    is_private: bool  # The column owns it, and no other default draws on it.
    may_alter: bool
    may_read: bool
    may_set: bool

    def upcoming(self) -> int:
        if self.may_read:
            [(value, used)] = self.db.query(f"SELECT last_value, is_called FROM {self.name}")
            return int(value + used * self.step)
        [(value,)] = self.db.query(f"SELECT pg_sequence_last_value({literal(self.name)})")
        return self.start if value is None else int(value + self.step)

    def lock(self) -> None:
        """ALTER takes the lock, and also makes a rollback undo what setval does afterwards."""
        if self.may_alter:
            self.db.execute(f"ALTER SEQUENCE {self.name} INCREMENT BY {self.step}")

    def restart(self) -> None:
        self.db.execute(f"ALTER SEQUENCE {self.name} RESTART")

    def move_to(self, last: int) -> None:
        name = literal(self.name)
        if self.may_set:
            self.db.query(f"SELECT setval({name}, {last})")
        else:
            self.db.query(f"SELECT COUNT(nextval({name})) FROM generate_series(1, {self.draws_to(last)})")


def by_column(db: Connection, table: int | None = None) -> dict[tuple[int, str], PostgresSequence]:
    """Keyed by the table's oid and the column's name. Without an oid, those of all tables."""
    owners = f"o.relid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_ancestors({table})) || CAST({table} AS oid))"
    rows = db.query(_USES.format("true") if table is None else f"{_USES.format(owners)} WHERE u.relid = {table}")
    return {(oid, column): PostgresSequence(db, *described) for oid, column, *described in rows}

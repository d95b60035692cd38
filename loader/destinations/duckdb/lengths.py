"""What DuckDB's statistics say of the length of a table's rows."""

from collections.abc import Collection

from loader.destinations.sql.connection import Connection
from loader.destinations.sql.portable import literal


def longest_row(db: Connection, relation: str, columns: Collection[str] = ()) -> int:
    """The sum of the longest text of each of these columns, or of all. It reads no rows, and fails for a view."""
    length = r"TRY_CAST(regexp_extract(CAST(stats AS text), '(?is).*max.string.length\D+(\d+)', 1) AS bigint)"
    found = db.query(f"SELECT column_name, MAX({length}) FROM pragma_storage_info({literal(relation)}) GROUP BY 1")
    wanted = {name.lower() for name in columns}
    return sum(longest or 0 for name, longest in found if not wanted or name.lower() in wanted)

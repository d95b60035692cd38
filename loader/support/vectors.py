"""The numbers of rows that DuckDB holds at a time, however long the rows are."""

VECTOR, ROW_GROUP = 2048, 122_880
_SORT_COPIES = 3


def longest_sortable(rows: int, memory: int) -> int:
    """The average size of row up to which a sort fits. It spills, but keeps as many rows in memory as a row group."""
    return memory // (_SORT_COPIES * max(1, min(rows, ROW_GROUP)))

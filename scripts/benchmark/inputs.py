"""The files that the contenders load. They are made once, and kept in bench-data."""

from pathlib import Path

from loader.sample import values as v
from loader.sample.tables import BENCHMARK, ID, TABLES, UPDATED, Field, SampleTable
from loader.sample.writer import write_table

_TEXT = SampleTable(
    "Notes",
    0,
    [
        ID,
        Field("Title", "nvarchar(200)", v.prose(3, 12, 200, escaped=False)),
        Field("Body", "nvarchar(max)", v.prose(40, 250, 4000, escaped=False)),
        Field("Escaped", "nvarchar(1000)", v.prose(10, 60, 1000)),
        UPDATED,
    ],
)
_MIXED = BENCHMARK.fields[1:]
_WIDE = SampleTable("Wide", 0, [ID, *(_MIXED[n % len(_MIXED)]._replace(name=f"Column{n}") for n in range(99))])
NAMES = ("row", "text", "wide", "sample")


def prepare(name: str, rows: int) -> tuple[Path, int]:
    """The folder, and its rows. Each input has about as much JSON as `rows` benchmark rows."""
    scale = rows / sum(table.rows for table in TABLES)
    counts = {
        "row": [(BENCHMARK, rows)],
        "text": [(_TEXT, rows // 5)],
        "wide": [(_WIDE, rows // 8)],
        "sample": [(table, max(1, round(table.rows * scale))) for table in TABLES],
    }[name]
    folder = Path("bench-data", f"{name}-{rows}").absolute()
    if not (folder / "schema.sql").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for table, count in counts:
            write_table(folder, table, count)
        (folder / "schema.sql").write_text("".join(table.create() for table, _ in counts))
    return folder, sum(count for _, count in counts)

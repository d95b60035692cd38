"""Counts what T-SQL scripts hold besides tables, for the targets that cannot run them."""

from collections import Counter
from pathlib import Path

from loader.rebuild.install import source
from loader.rebuild.install.syntax import Syntax

_KINDS = ("view", "procedure", "function", "trigger", "sequence", "synonym", "CHECK constraint", "INSERT", "MERGE")


def other_objects(schema: Path) -> str | None:
    """Returns a sentence that counts what a rebuild on PostgreSQL or DuckDB leaves out, or None if there is nothing."""
    found: set[tuple[str, tuple[str, ...]]] = set()
    counts: Counter[str] = Counter()
    for script in source.read(schema, "database"):
        for batch in script.batches():
            _count(Syntax(batch.text, batch.place(0).file), found, counts)
    counts.update(kind for kind, _ in found)
    parts = [f"{count:,} {kind}{'s' * (count > 1)}" for kind in _KINDS if (count := counts[kind.upper()])]
    if not parts:
        return None
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    return f"The scripts also hold {listed}, which only a rebuild on SQL Server runs."


def _count(sql: Syntax, objects: set[tuple[str, tuple[str, ...]]], statements: Counter[str]) -> None:
    for start in sql.statements():
        if definition := sql.definition(start):
            objects.add((definition.kind, ("dbo", *definition.name.parts)[-2:]))
        elif sql.at(start, "CREATE SEQUENCE", "CREATE SYNONYM") and (name := sql.name(start + 2)):
            objects.add((sql.word(start + 1), name.parts))
        elif sql.at(start, "CREATE TABLE", "ALTER TABLE"):
            inside = range(start, sql.statement_end(start + 1))
            statements["CHECK CONSTRAINT"] += sum(sql.at(index, "CHECK (", "CHECK NOT FOR") for index in inside)
        elif sql.word(start) in ("INSERT", "MERGE") and sql.word(start - 1) != "THEN":
            statements[sql.word(start)] += sql.repeats(start)
        elif sql.word(start) in ("EXEC", "EXECUTE"):
            # SSMS puts a definition in a string when it is asked to check that the object does not exist.
            for token in map(sql.token, range(start, sql.statement_end(start + 1))):
                if token.kind == "string" and token.value.lstrip().upper().startswith("CREATE "):
                    inner = Syntax(" ".join(token.value.split()[:6]).partition("'")[0].partition("/*")[0], "")
                    _count(inner, objects, statements)

"""The tables that a user's names and patterns choose."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from loader.catalog.graph import parents_of, reachable
from loader.catalog.model import Catalog, Table


def choose(catalog: Catalog, patterns: Sequence[str], with_parents: bool = False) -> list[Table]:
    """With no pattern, all of them."""
    chosen = [] if patterns else list(catalog.tables)
    for pattern in patterns:
        glob = pattern.lower().replace("[", "[[]")  # in T-SQL, brackets are no wildcard
        found = [
            name
            for name in (catalog.tables if set("*?") & set(pattern) else ())
            if fnmatchcase(name.name.lower(), glob) or fnmatchcase(name.qualified.lower(), glob)
        ]
        chosen += found or [catalog.find(pattern).name]
    return [catalog.tables[name] for name in reachable(parents_of(catalog) if with_parents else {}, chosen)]

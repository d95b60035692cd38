"""How a table in the target differs from the one in the scripts."""

from loader.catalog.model import Catalog, Column, Table


def _shape(column: Column) -> str:
    return f"{column.type} {'NULL' if column.nullable else 'NOT NULL'}" if column.writable else "generated"


def differences(live: Table, scripted: Table) -> list[str]:
    ours, theirs = ({column.name.lower(): column for column in table.columns} for table in (live, scripted))
    found = [f"{c.name} is only in the scripts" for key, c in theirs.items() if key not in ours and c.writable]
    for key, column in ours.items():
        if key not in theirs:
            found.append(f"{column.name} is only in the target")
        elif _shape(column) != _shape(theirs[key]):
            found.append(f"{column.name} is {_shape(column)}, and {_shape(theirs[key])} in the scripts")
    return found


def combine(live: Catalog, scripts: Catalog) -> Catalog:
    """The target's tables as they are, and the scripts' for those that it lacks."""
    combined = Catalog(dict(scripts.tables))
    for table in live:
        if table.name in scripts.tables and (found := differences(table, scripts.tables[table.name])):
            combined.warnings.append(
                f"{table.name} differs from the scripts, and the target's columns rule: {'; '.join(found)}."
            )
        combined.add(table)
    return combined

"""The folder that an extract writes: which files it may replace, and how it replaces all of them together."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from loader import __version__
from loader.catalog import Table, TableName, ddl
from loader.catalog.copying import with_parents_among
from loader.catalog.graph import parents_first, parents_of
from loader.catalog.model import DEFAULT_SCHEMA
from loader.errors import ConfigError, TargetError
from loader.sources.cache import SUFFIXES, split_name
from loader.sources.manifest import MANIFEST, SCHEMA, ListedTable, Manifest, digest_of_script, read_manifest
from loader.support.file_locks import LockFile

# What some file system refuses, what would hide a file or make it a wildcard, and the names of Windows' devices.
_UNSAFE = re.compile(r'[\0-\x1f<>:"/\\|?*%\[]|^[.~]|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))\w')


def file_names(tables: Collection[TableName]) -> dict[TableName, str]:
    """A file has its table's schema in its name unless that is dbo, and no other table could be meant."""
    bare = Counter(table.name.lower() for table in tables)

    def stem(table: TableName) -> str:
        is_plain = "." not in table.name and bare[table.name.lower()] == 1
        name = str(table) if is_plain else f"{table.schema.replace('.', ':')}.{table.name}"
        return _UNSAFE.sub(lambda m: f"%{ord(m[0]):02X}" if m[0].isascii() else quote(m[0]), name.lower())

    return {table: stem(table) + SUFFIXES[0] for table in tables}


def schema_script(tables: Iterable[Table]) -> str:
    """The foreign keys come last, since they may form cycles. Those to tables that are not here are left out."""
    given = {table.name: table for table in tables}
    by_name = {table.name: with_parents_among(table, given) for table in given.values()}
    ordered = [by_name[name] for name in parents_first(parents_of(by_name.values()))]
    schemas = {table.name.schema.lower(): table.name.schema for table in ordered}
    batches = [f"CREATE SCHEMA {ddl.quote(name)}" for key, name in schemas.items() if key != DEFAULT_SCHEMA]
    batches += [sql for table in ordered for sql in (ddl.create_table(table), *ddl.create_indexes(table))]
    batches += [sql for table in ordered for key in table.foreign_keys for sql in ddl.add_foreign_key(table.name, key)]
    return "-- Written by `loader extract`, which replaces it.\n\n" + "".join(f"{sql};\nGO\n\n" for sql in batches)


class CacheFolder:
    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise ConfigError(f"{path} is not a folder. Name one with --cache-dir.")
        self.path, self.drafts = path, path.absolute() / ".loader-extract"
        self.earlier = read_manifest(path, unfinished=True)

    @property
    def has_foreign_schema(self) -> bool:
        return os.path.lexists(self.path / SCHEMA) and SCHEMA not in self.earlier.files

    def refuse_strangers(self, names: Iterable[str]) -> None:
        """A file of another format counts too, since a load would then find two files for its table."""
        stems = {name.removesuffix(SUFFIXES[0]).lower() for name in names}
        for file in sorted(self.path.iterdir()) if self.path.is_dir() else ():
            if (parts := split_name(file)) and parts[0].lower() in stems and file.name not in self.earlier.files:
                raise ConfigError(
                    f"{file} was not written by extract, so it is not replaced. Remove it, or give another --cache-dir."
                )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Takes the folder for this run alone. What a killed run left in it is removed, as are this run's drafts."""
        is_new, lock = not self.path.exists(), LockFile(self.path / ".loader-extract.lock")
        self.path.mkdir(parents=True, exist_ok=True)
        if not lock.acquire(str(os.getpid())):
            raise TargetError(f"Another extract is writing {self.path}. Wait for it to end.")
        try:
            self.earlier = read_manifest(self.path, unfinished=True)  # Another run may have ended meanwhile.
            shutil.rmtree(self.drafts, ignore_errors=True)
            self.drafts.mkdir()
            yield
        finally:
            shutil.rmtree(self.drafts, ignore_errors=True)
            lock.release()
            if is_new:
                with suppress(OSError):  # It holds the new cache, unless the run failed.
                    self.path.rmdir()

    def commit(self, new: Sequence[ListedTable], is_whole: bool) -> list[str]:
        """Moves the drafts into place, and returns the files that it removed. `is_whole` drops all other tables.

        Meanwhile the manifest is marked as unfinished, so that a kill leaves a cache that is refused.
        """
        written = {listed.table: listed for listed in new}
        tables = list((written if is_whole else self.earlier.by_table | written).values())
        moved, others = [listed.file for listed in new], [] if self.has_foreign_schema else [SCHEMA]
        manifest = Manifest(version=__version__, tables=tables, other_files=others)
        if others:
            self._draft(SCHEMA, script := schema_script(manifest.catalog()).encode())
            manifest = replace(manifest, schema_digest=digest_of_script(script))
        stale = sorted(self.earlier.files - manifest.files)
        self._put(replace(self.earlier, complete=False, other_files=sorted(self.earlier.files | manifest.files)))
        for name in stale:  # These go first, as a file system may not tell a new name from an old one in another case.
            (self.path / name).unlink(missing_ok=True)
        for name in (*moved, *others):
            (self.drafts / name).replace(self.path / name)
        self._put(manifest)
        return stale

    def _draft(self, name: str, data: bytes) -> Path:
        with (self.drafts / name).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        return self.drafts / name

    def _put(self, manifest: Manifest) -> None:
        self._draft(MANIFEST, manifest.encoded()).replace(self.path / MANIFEST)

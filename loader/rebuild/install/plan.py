"""Turns scripts into batches that are safe to run, before any database is touched."""

import pickle
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePath

from loader.catalog.tsql.tokens import Cursor, tokenize
from loader.errors import ConfigError
from loader.rebuild.install import source
from loader.rebuild.install.effects import Hazard, Objects
from loader.rebuild.install.names import BUILT_IN_SCHEMAS, Scope
from loader.rebuild.install.screen import Replaced, screen
from loader.rebuild.install.source import Place, Script, Source
from loader.rebuild.install.traits import Traits, traits_of

_SYSTEM_DATABASES = {"master", "model", "msdb", "tempdb"}
_NAME = r"""\s*(\[(?:[^\]]|\]\])+\]|"[^"]+"|[\w@#$]+)"""
_CREATE_SCHEMA = re.compile(rf"\bCREATE\s+SCHEMA\b{_NAME}", re.IGNORECASE)
_CREATE_DATABASE = re.compile(rf"\bCREATE\s+DATABASE\b{_NAME}", re.IGNORECASE)
_USE = re.compile(rf"\bUSE\b{_NAME}", re.IGNORECASE)


@dataclass(frozen=True, eq=False, slots=True)
class Batch:
    sql: str = field(repr=False)
    place: Place
    script: int  # Batches with the same number come from one file, or from the files that it includes.
    repeats: int
    traits: Traits
    options: tuple[str, ...]  # the SET statements that are in force when it starts
    unknowns: list[Hazard]  # what makes it unsafe on a server that cannot confine it


@dataclass(frozen=True)
class Installation:
    batches: list[Batch]
    notes: list[str]
    scope: Scope
    objects: Objects


def how_to_skip(place: Place) -> str:
    return f'To leave its batch out, add "{PurePath(place.file).name}:{place.line}" to skip_objects.'


def prepare(schema: Path, live: str, skip_objects: Sequence[str] = ()) -> Installation:
    """Reads and screens the scripts. Raises ConfigError if a statement would change another database."""
    scripts = source.read(schema, live)
    scope, objects, notes = _scope(scripts, live), Objects(), []
    kept: list[tuple[int, int, Place, str, bytes, Traits]] = []
    replaced: list[Replaced] = []
    unused = dict.fromkeys(skip_objects)
    for number, script in enumerate(scripts):
        for batch in script.batches():
            sql, found = screen(batch.text, scope, batch.place)
            place, traits = batch.place(found.pieces[0].token(0).start), traits_of(found.pieces)
            if entries := [entry for entry in skip_objects if _is_named(entry, batch, traits)]:
                notes.append(f"{place}: left out this batch, as skip_objects names {entries[0]}.")
                unused = {entry: None for entry in unused if entry not in entries}
                continue
            replaced += found.replaced
            objects.add(found.objects)
            # SSMS can write a batch for each row, so like batches share their traits, and effects wait as bytes.
            traits = kept[-1][-1] if kept and kept[-1][-1] == traits else traits
            kept.append((number, batch.repeats, place, sql, pickle.dumps(found.effects), traits))
    notes += _listed(replaced)
    notes += [f"skip_objects names {entry}, which is not in the scripts." for entry in unused]

    batches: list[Batch] = []
    options: dict[str, str] = {}
    for number, repeats, place, sql, direct, traits in kept:
        effects = objects.follow(pickle.loads(direct))
        if effects.escapes:
            at, what = effects.escapes[0]
            raise ConfigError(f"{at}: this {what}. A rebuild changes only its own database. {how_to_skip(at)}")
        if batches and batches[-1].script != number:
            options = {}
        batches.append(Batch(sql, place, number, repeats, traits, tuple(options.values()), effects.unknowns))
        options = {key: value for key, value in options.items() if key not in traits.options} | traits.options
    return Installation(batches, notes, scope, objects)


def refuse_escapes(sql: str, live: str, where: str, installation: Installation | None = None) -> str:
    """Returns a `before` or `after` script as it must run in the new database, or raises ConfigError.

    It runs with the loader's own rights, so whatever cannot be checked is refused on every server. With
    `installation`, the procedures and views that it uses are checked too.
    """
    script = Script()
    script.add(sql, Place(where, 1))
    scope = installation.scope if installation else _scope([script], live)
    objects, screened = Objects(), []
    if installation:
        objects.add(installation.objects)
    for batch in script.batches():
        text, found = screen(batch.text, scope, batch.place, is_hook=True)
        objects.add(found.objects)
        screened.append((text + (f"GO {batch.repeats}\n" if batch.repeats != 1 else "GO\n"), found.effects))
    for _, direct in screened:
        effects = objects.follow(direct)
        for place, what in (*effects.escapes, *effects.unknowns):
            raise ConfigError(f"{place}: this {what}. In a rebuild, a script must stay inside the new database.")
    return "".join(text for text, _ in screened).removesuffix("\nGO\n")


def _scope(scripts: list[Script], live: str) -> Scope:
    """A script that creates one database and uses it means the target by that name, whatever the target is called."""
    named: dict[re.Pattern[str], set[str]] = {_CREATE_SCHEMA: set(), _CREATE_DATABASE: set(), _USE: set()}
    for script in scripts:
        if _CREATE_SCHEMA.search(script.text) or _USE.search(script.text):
            text = " ".join(_without_comments(script))
            for pattern, found in named.items():
                found.update(name.strip('[]"').replace("]]", "]").lower() for name in pattern.findall(text))
    created = (named[_CREATE_DATABASE] & named[_USE]) - _SYSTEM_DATABASES
    databases = {live.lower(), *(created if len(created) == 1 else ())}
    return Scope(frozenset(databases), BUILT_IN_SCHEMAS | named[_CREATE_SCHEMA])


def _without_comments(script: Script) -> Iterable[str]:
    """Yields only the tokens near the words that `_scope` looks for, so that a large script is not held twice."""
    text, origin = script.text, script.place(0).file
    for token in tokenize(text, origin, wanted=r"(?:CREATE|USE)\b|N?'(?:(?!CREATE)[^']|'')*+CREATE"):
        if token.kind == "string":
            yield token.text
        elif token.keyword in ("CREATE", "USE"):
            yield from (near.text for near in islice(tokenize(text, origin, token.start), 3))


def _listed(replaced: list[Replaced]) -> list[str]:
    """Gives one note for each file and kind of statement, since SSMS writes some thirty ALTER DATABASE in a row."""
    lines: dict[tuple[str, str], list[str]] = {}
    for place, label in replaced:
        lines.setdefault((place.file, label), []).append(str(place.line))
    return [
        f"{file}, line{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {label} was not run."
        for (file, label), numbers in lines.items()
    ]


def _is_named(entry: str, batch: Source, traits: Traits) -> bool:
    """Whether an entry of skip_objects names a line of this batch, or an object that it creates."""
    if line := re.fullmatch(r"(.+):(\d+)", entry):
        ending = PurePath(line[1].replace("\\", "/").lower()).parts
        return any(
            place.line == int(line[2]) and PurePath(place.file.lower()).parts[-len(ending) :] == ending
            for place in batch.places()
        )
    parts = Cursor(entry, "skip_objects").dotted() if re.search(r'[\["]', entry) else entry.split(".")
    wanted = tuple(part.lower() for part in parts)
    return any(("dbo", *name)[-len(wanted) :] == wanted for _, name in traits.created)

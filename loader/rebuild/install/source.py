"""Reads scripts as sqlcmd would, and cuts them into batches that know their file and line."""

import itertools
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from loader.catalog.tsql.scripts import read_text, script_files
from loader.catalog.tsql.sqlcmd import Variables
from loader.catalog.tsql.tokens import NOTHING, Token, tokenize
from loader.errors import ConfigError

_COMMAND = re.compile(
    r"^[ \t]*(?P<command>:(?:r|setvar|connect|on[ ]error|out|error|reset)\b|:?!!)(?P<rest>.*)",
    re.IGNORECASE | re.MULTILINE,
)
_FILE_NAME = re.compile(r'(?:"[^"]*"|(?!--)[^"])*')
_POST_DEPLOYMENT = re.compile(r"post[-_. ]?deploy", re.IGNORECASE)


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


@dataclass
class Script:
    """The text of one file, with its variables replaced and the files that it includes put in."""

    text: str = ""
    _parts: list[tuple[int, Place]] = field(default_factory=list)  # the line of `text` on which each part starts

    def add(self, text: str, place: Place) -> None:
        self._parts.append((self.text.count("\n"), place))
        self.text += text if text.endswith("\n") else text + "\n"

    def place(self, line: int) -> Place:
        """Where a line of `text` came from. The first is line 0."""
        start, place = self._parts[bisect_right(self._parts, line, key=lambda part: part[0]) - 1]
        return Place(place.file, place.line + line - start)

    def batches(self) -> Iterator["Source"]:
        start, line, origin = 0, 0, self.place(0).file
        for token in itertools.chain(tokenize(self.text, origin, wanted=NOTHING), [Token("go", "GO", len(self.text))]):
            text = self.text[start : token.start]
            if any(one.text != ";" for one in tokenize(text, origin)):
                count = re.match(r"\s*GO\s+(\d+)", token.text, re.IGNORECASE)
                yield Source(text, self, line, int(count[1]) if count else 1)
            start, line = token.start + len(token.text) + 1, line + text.count("\n") + 1


@dataclass(frozen=True)
class Source:
    """One batch, as it was written."""

    text: str
    script: Script
    first_line: int
    repeats: int  # `GO 3` runs a batch three times.

    def place(self, position: int) -> Place:
        return self.script.place(self.first_line + bisect_left(self._line_ends, position))

    @cached_property
    def _line_ends(self) -> Sequence[int]:
        return array("q", (found.start() for found in re.finditer("\n", self.text)))

    def places(self) -> set[Place]:
        return {self.script.place(self.first_line + line) for line in range(self.text.count("\n"))}


def read(schema: Path, database: str) -> list[Script]:
    """Reads a file or a folder. A file that another includes with :r runs there, and not again by itself."""
    files = script_files(schema)
    if schema.is_dir():
        files = [file for file in files if not _is_build_output(file)]
        files.sort(key=lambda file: bool(_POST_DEPLOYMENT.search(str(file.relative_to(schema)))))
    variables = Variables(DatabaseName=database)  # A database project sets this one itself.
    included: set[Path] = set()
    scripts = {file.resolve(): Script() for file in files}
    for file in files:
        _expand([file], scripts[file.resolve()], variables, included)
    return [script for file, script in scripts.items() if file not in included]


def _is_build_output(file: Path) -> bool:
    """Building a database project leaves copies of its scripts under bin and obj."""
    return any(
        folder.name.lower() in ("bin", "obj") and any(folder.parent.glob("*.sqlproj")) for folder in file.parents
    )


def _expand(chain: list[Path], script: Script, variables: Variables, included: set[Path]) -> None:
    """Adds the last file of `chain` to the script. Each file of the chain includes the next."""
    file = chain[-1]
    text, start, line = read_text(file), 0, 1
    for command in _commands(text, str(file)):
        script.add(variables.substitute(text[start : command.start()]), Place(str(file), line))
        start, line = command.end(), line + text.count("\n", start, command.start())
        place, word = Place(str(file), line), command["command"].lower()
        if word == ":r":
            other = _find(variables.substitute(command["rest"]), chain, place)
            included.add(other.resolve())
            _expand([*chain, other], script, variables, included)
        elif word == ":connect" or word.endswith("!!"):
            raise ConfigError(f"{place}: a rebuild does not run {word}, which leaves the new database.")
        else:
            variables.apply(command[0])
    script.add(variables.substitute(text[start:]), Place(str(file), line))


def _commands(text: str, origin: str) -> list[re.Match[str]]:
    """Finds the commands that are not inside a comment or a string."""
    if not (commands := list(_COMMAND.finditer(text))):
        return []
    # A command's arguments are not T-SQL, and may hold a lone quote.
    masked = _COMMAND.sub(lambda found: found[0][: -len(found["rest"]) or None].ljust(len(found[0])), text)
    marks = {token.start for token in tokenize(masked, origin, wanted="[:!]")}
    return [command for command in commands if command.start("command") in marks]


def _find(argument: str, chain: list[Path], place: Place) -> Path:
    name = next(_FILE_NAME.finditer(argument))[0].strip().replace('"', "").replace("\\", "/")
    # A database project looks beside the including file. sqlcmd looks in the folder where it was started.
    for folder in (chain[-1].parent, chain[0].parent):
        if (file := folder / name).is_file():
            if file.resolve() in (earlier.resolve() for earlier in chain):
                raise ConfigError(f"{place}: {name} includes itself.")
            return file
    raise ConfigError(f"{place}: :r names {name}, which is not a file in {chain[-1].parent}.")

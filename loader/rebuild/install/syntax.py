"""Finds names, and the ends of statements, in the tokens of one batch.

T-SQL needs no semicolons. Nearly every statement starts with a reserved word, however, and that is enough to tell where
the one before it ends.
"""

import re
import sys
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from loader.catalog.tsql.tokens import Token
from loader.rebuild.install.constants import essential_tokens

_STATEMENT_WORDS = {
    *("ALTER", "BACKUP", "BEGIN", "BREAK", "BULK", "CHECKPOINT", "CLOSE", "COMMIT", "CONTINUE", "CREATE", "DBCC"),
    *("DEALLOCATE", "DECLARE", "DELETE", "DENY", "DROP", "ELSE", "END", "EXEC", "EXECUTE", "FETCH", "GOTO", "GRANT"),
    *("IF", "INSERT", "KILL", "MERGE", "OPEN", "PRINT", "RAISERROR", "READTEXT", "RECEIVE", "RECONFIGURE", "RESTORE"),
    *("RETURN", "REVERT", "REVOKE", "ROLLBACK", "SAVE", "SELECT", "SET", "SETUSER", "SHUTDOWN", "THROW", "TRUNCATE"),
    *("UPDATE", "UPDATETEXT", "USE", "WAITFOR", "WHILE", "WRITETEXT", "ENABLE", "DISABLE"),
}
_ROUTINES = {"PROC": "PROCEDURE", **{kind: kind for kind in ("PROCEDURE", "FUNCTION", "TRIGGER", "VIEW")}}
_KINDS = ("mark", "word", "quoted", "string", "number", "go")
_NOTHING = Token("end", "", 0)
_CONTINUED_LINE = re.compile(r"\\\r?\n")


class Name(NamedTuple):
    """A name of one or more parts, in lower case, and the tokens that it spans."""

    parts: tuple[str, ...]
    start: int
    end: int

    @property
    def last(self) -> str:
        return self.parts[-1]


class Definition(NamedTuple):
    kind: str
    name: Name


class Syntax:
    """A batch's tokens. A position before the first or after the last gives an empty token."""

    def __init__(self, text: str, origin: str) -> None:
        self.text = text
        self._left_out: Counter[int] = Counter()
        # A batch may have millions of tokens, so they are not kept as objects.
        self._kinds, self._offsets, self._ends = bytearray(), array("I"), array("I")
        self._words: list[str] = []
        for token in essential_tokens(text, origin, self._left_out):
            self._kinds.append(_KINDS.index(token.kind))
            self._offsets.append(token.start)
            self._ends.append(token.start + len(token.text))
            self._words.append(sys.intern(token.keyword))
        self._starts = bytes(word in _STATEMENT_WORDS and self._is_start(i) for i, word in enumerate(self._words))

    def __len__(self) -> int:
        return len(self._words)

    def token(self, index: int) -> Token:
        if not 0 <= index < len(self._words):
            return _NOTHING
        start = self._offsets[index]
        return Token(_KINDS[self._kinds[index]], self.text[start : self._ends[index]], start)

    def repeats(self, index: int) -> int:
        """How many statements the one that starts here stands for."""
        return 1 + self._left_out[self._offsets[index]]

    def word(self, index: int) -> str:
        return self._words[index] if 0 <= index < len(self._words) else ""

    def at(self, index: int, *phrases: str) -> bool:
        return any(self._words[index : index + len(words)] == words for words in map(str.split, phrases))

    def has(self, start: int, end: int, *phrases: str) -> bool:
        return any(self.at(index, *phrases) for index in range(start, end))

    def find(self, start: int, *words: str) -> int:
        """The position of the next of these words, or the end of the batch."""
        return next((index for index in range(start, len(self)) if self._words[index] in words), len(self))

    def span(self, start: int, end: int) -> tuple[int, int]:
        return self._offsets[start], self._ends[min(end, len(self)) - 1]

    def written(self, start: int, end: int) -> str:
        return self.text[slice(*self.span(start, end))]

    def string(self, index: int) -> str:
        """The value of a string. The server joins a line that ends in a backslash to the next."""
        return _CONTINUED_LINE.sub("", self.token(index).value)

    def is_name(self, index: int) -> bool:
        return 0 <= index < len(self._kinds) and _KINDS[self._kinds[index]] in ("word", "quoted")

    def name(self, index: int) -> Name | None:
        """The name that starts here. A part that is left out, as in `db..t` or `.dbo.t`, is empty."""
        parts, end = [], index
        while True:
            if self.is_name(end):
                parts.append(self.token(end).value.rstrip().lower())
                end += 1
            elif self.word(end) == ".":
                parts.append("")
            else:
                return Name(tuple(parts), index, end - 1) if any(parts) else None
            if self.word(end) != ".":
                return Name(tuple(parts), index, end)
            end += 1

    def names(self, start: int, end: int) -> Iterator[Name]:
        while start < end:
            if self.is_name(start) and (name := self.name(start)):
                yield name
                start = name.end
            else:
                start += 1

    def after_parentheses(self, index: int) -> int:
        """The position after the parentheses that open here. If none do, it is `index` itself."""
        depth = 0
        while index < len(self) and (depth or self._words[index] == "("):
            depth += (self._words[index] == "(") - (self._words[index] == ")")
            index += 1
            if not depth:
                break
        return index

    def opening(self, index: int) -> int:
        """The position of the parenthesis that the one here closes."""
        depth = 1
        while depth and index > 0:
            index -= 1
            depth += (self._words[index] == ")") - (self._words[index] == "(")
        return index

    def starts_statement(self, index: int) -> bool:
        """Whether a statement starts here. The SET of an UPDATE counts as one, and so does a subquery."""
        return 0 <= index < len(self._starts) and bool(self._starts[index])

    def _is_start(self, index: int) -> bool:
        previous, word, following = self.word(index - 1), self.word(index), self.word(index + 1)
        if word in ("ENABLE", "DISABLE"):
            return following == "TRIGGER"
        if word in ("DELETE", "UPDATE") and previous == "ON":  # It may be the action of a foreign key.
            return not self.at(index + 1, "CASCADE", "NO ACTION", "SET")
        if word == "IF" and following == "EXISTS":  # DROP TABLE IF EXISTS
            return self.word(index + 2) == "("
        if word == "USE":  # OPTION (USE HINT (...))
            return previous not in ("(", ",")
        if word in ("ROLLBACK", "GRANT", "EXEC", "EXECUTE"):  # WITH ROLLBACK IMMEDIATE, WITH EXECUTE AS
            return previous not in ("WITH", ",")
        if word == "SET":
            return following not in ("NULL", "DEFAULT")
        return not (word == "BULK" and previous == "(") and not (word == "MERGE" and following in ("JOIN", "RANGE"))

    def statement_end(self, index: int) -> int:
        """The position after the statement that `index` is inside of. Parentheses are passed over whole."""
        while index < len(self) and self._words[index] != ";" and not self.starts_statement(index):
            is_label = self.word(index + 1) == ":" and ":" not in (self.word(index), self.word(index + 2))
            if is_label:
                break
            index = max(index + 1, self.after_parentheses(index))
        return index

    def definition(self, index: int) -> Definition | None:
        """The view or routine whose CREATE or ALTER is here. Its body is the rest of the batch."""
        if self.word(index) not in ("CREATE", "ALTER"):
            return None
        index += 3 if self.at(index + 1, "OR ALTER") else 1
        kind, name = _ROUTINES.get(self.word(index)), self.name(index + 1)
        return Definition(kind, name) if kind and name else None

    def statements(self) -> Iterator[int]:
        """Yields where each statement starts, leaving out the body of a view or routine."""
        index = 0
        while index < len(self):
            if self.starts_statement(index):
                yield index
                if self.definition(index):
                    return
                if self._words[index] in ("GRANT", "DENY", "REVOKE"):
                    index = self.find(index, "TO", "FROM")
            index += 1

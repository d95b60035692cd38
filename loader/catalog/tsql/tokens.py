"""Splits T-SQL into tokens, and provides the cursor that the parser reads them with."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple, NoReturn

from loader.catalog.dialects import skip_comment
from loader.catalog.model import DEFAULT_SCHEMA, TableName
from loader.errors import ConfigError

_FLAGS = re.IGNORECASE | re.MULTILINE
STRING = r"N?'[^']*+(?:''[^']*+)*+'"
QUOTED = r"""\[[^\]]*+(?:\]\][^\]]*+)*+\]|"[^"]*+(?:""[^"]*+)*+\""""
NUMBER = r"0x[0-9a-f]*|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
WORD = r"[\w@#][\w@#$]*"
NOTHING = "(?!)"  # As `wanted`, this leaves only each GO.
_GO = r"^[ \t]*GO(?:[ \t]+\d+)?[ \t]*;?[ \t]*(?:--[^\n]*)?\r?$"
_SPACE = r"[^\S\n]+|\n|--[^\r\n]*"
_TOKEN = re.compile(
    rf"(?P<go>{_GO})|(?P<space>{_SPACE})|(?P<comment>/\*)|(?P<string>{STRING})|(?P<quoted>{QUOTED})"
    rf"""|(?P<unclosed>['"\[])|(?P<number>{NUMBER})|(?P<word>{WORD})|(?P<mark>.)""",
    _FLAGS,
)


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def keyword(self) -> str:
        """The text in upper case, for matching against the grammar. Empty for quoted text, numbers and GO."""
        return self.text.upper() if self.kind in ("word", "mark") else ""

    @property
    def value(self) -> str:
        """A name or a string without its quotes."""
        if self.kind not in ("quoted", "string"):
            return self.text
        closing = self.text[-1]
        return self.text.lstrip("Nn")[1:-1].replace(closing * 2, closing)


def _error(text: str, origin: str, position: int, message: str) -> ConfigError:
    line = text.count("\n", 0, position) + 1
    return ConfigError(f"{origin}, line {line}: {message}")


@cache
def _skipper(wanted: str) -> re.Pattern[str]:
    """Matches a run of tokens, and stops at a GO, a comment, an unclosed quote, or where `wanted` matches."""
    token = rf"""{_SPACE}|{STRING}|{QUOTED}|{NUMBER}|{WORD}|[^'"\[]"""
    return re.compile(rf"(?:(?!{_GO}|/\*|{wanted})(?:{token}))*+", _FLAGS)


def tokenize(text: str, origin: str, position: int = 0, wanted: str | None = None) -> Iterator[Token]:
    """`wanted` is a pattern. It leaves only each GO and the tokens at which it matches, and is many times quicker."""
    skipper = _skipper(wanted) if wanted else None
    while True:
        if skipper and (skipped := skipper.match(text, position)):
            position = skipped.end()
        if not (match := _TOKEN.match(text, position)):
            return
        kind, position = str(match.lastgroup), match.end()
        if kind == "unclosed":
            raise _error(text, origin, match.start(), f"this {match[0]} is never closed.")
        if kind == "comment":
            position, closed = skip_comment(text, position)
            if not closed:
                raise _error(text, origin, match.start(), "this comment is never closed.")
        elif kind != "space":
            yield Token(kind, match[0], match.start())


def table_name(parts: list[str]) -> TableName:
    *rest, name = parts
    return TableName(rest[-1] if rest and rest[-1] else DEFAULT_SCHEMA, name)


class Cursor:
    """Makes tokens only as they are read. They take many times the memory of their text."""

    def __init__(self, text: str, origin: str, position: int = 0) -> None:
        self.text, self.origin = text, origin
        self.tokens: list[Token] = []
        self.index = 0
        self._unread = tokenize(text, origin, position)

    def peek(self, ahead: int = 0) -> Token:
        while len(self.tokens) <= self.index + ahead:
            self.tokens.append(next(self._unread, None) or self._end)
        return self.tokens[self.index + ahead]

    @cached_property
    def _end(self) -> Token:
        return Token("end", "", len(self.text.rstrip()))

    def seek(self, wanted: str) -> Token:
        """Moves to the next GO, the end, or the next token at which the pattern matches. It forgets all before."""
        if (token := self.peek()).kind != "end":
            token = next(tokenize(self.text, self.origin, token.start, wanted), None) or self._end
        position = len(self.text) if token.kind == "end" else token.start + len(token.text)
        self.tokens, self.index, self._unread = [token], 0, tokenize(self.text, self.origin, position)
        return token

    @property
    def at_batch_end(self) -> bool:
        return self.peek().kind in ("go", "end")

    def next(self) -> Token:
        token = self.peek()
        self.index += 1
        return token

    def at(self, *phrases: str) -> str | None:
        """Returns the first of these phrases that matches the next tokens, without moving the cursor."""
        for phrase in phrases:
            if all(self.peek(i).keyword == word for i, word in enumerate(phrase.split())):
                return phrase
        return None

    def accept(self, *phrases: str) -> str | None:
        """Like `at`, but moves past the phrase that matches."""
        if phrase := self.at(*phrases):
            self.index += len(phrase.split())
        return phrase

    def expect(self, *phrases: str) -> str:
        return self.accept(*phrases) or self.expected(" or ".join(phrases))

    def expected(self, what: str) -> NoReturn:
        self.fail(f"expected {what} but found {self.peek().text.strip() or 'the end of the file'}.")

    def fail(self, message: str) -> NoReturn:
        raise _error(self.text, self.origin, self.peek().start, message)

    def comma_separated(self) -> Iterator[None]:
        """Yields once for each item of a list. The caller reads the item, and this skips the comma after it."""
        yield
        while self.accept(","):
            yield

    def name(self) -> str:
        return self.next().value if self.peek().kind in ("word", "quoted") else self.expected("a name")

    def dotted(self) -> list[str]:
        parts = [self.name()]
        while self.accept("."):
            parts.append("" if self.at(".") else self.name())
        return parts

    def table_name(self) -> TableName:
        return table_name(self.dotted())

    def integer(self) -> int:
        sign = -1 if self.accept("-", "+") == "-" else 1
        return sign * int(self.next().text) if self.peek().text.isdecimal() else self.expected("a number")

    def since(self, index: int) -> str:
        """Returns the text from token `index` up to the cursor, as written but without comments."""
        parts, end = [], None
        for token in self.tokens[index : self.index]:
            parts.append(token.text if end in (None, token.start) else " " + token.text)
            end = token.start + len(token.text)
        return "".join(parts)

    def parenthesised(self) -> str:
        start = self.index
        self.expect("(")
        while not self.accept(")"):
            if self.at_batch_end:
                self.expected(")")
            self.skip()
        return self.since(start)

    def skip(self) -> None:
        """Skips one token, or a whole expression in parentheses, or a whole CASE ... END."""
        if self.at("("):
            self.parenthesised()
        elif self.next().keyword == "CASE":
            while not self.accept("END") and not self.at_batch_end:
                self.skip()

    def expression(self) -> str:
        """Reads an expression and returns its text. It ends where no operator follows, so it needs no semicolon."""
        start = self.index
        while True:
            while self.accept("-", "+", "~", "$", "NOT", "NEXT VALUE FOR"):
                pass
            if self.at_batch_end or self.at(",", ")", ";"):
                self.expected("an expression")
            is_name = self.peek().kind in ("word", "quoted")
            self.skip()
            if is_name and self.at("("):
                self.parenthesised()
            if not self.accept(
                *("< >", "< =", "> =", "! =", ": :", "AT TIME ZONE", "COLLATE", "AND", "OR", "IS", "IN"),
                *("LIKE", "BETWEEN", *"+-*/%&|^=<>."),
            ):
                return self.since(start)

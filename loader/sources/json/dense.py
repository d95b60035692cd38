"""Parses JSON that has too many nested values to hold as Python objects, which take up to 50 times their text.

No rule looks inside a nested value, so its insides are turned back into compact JSON as they are read.
"""

import json
import re
from contextlib import suppress
from typing import Any

from loader.coercion.rule import Number, Verbatim, json_text

# This many values take about 20 MB as objects.
_MOST_VALUES = 150_000
# An array's items are written out whenever they have taken this many characters.
_RUN = 2**14
_SHORT = 256
_SPACE = re.compile(r"[ \t\r\n]*")
# The keys to which batches/jsontext.py gives a meaning start so. Their objects must stay objects.
_OUR_KEY = '"_loader_'


def is_dense(data: bytes) -> bool:
    return len(data) > _MOST_VALUES and sum(map(data.count, b",[{")) > _MOST_VALUES


def _written(items: list[Any]) -> list[Any]:
    text = json_text(items)[1:-1]
    return items if _OUR_KEY in text or not items else [Verbatim(text)]


class DenseParser:
    """Gives what `decoder` would, with its errors, but only the outer `levels` of arrays and objects stay whole."""

    def __init__(self, decoder: json.JSONDecoder, text: str, levels: int) -> None:
        self._decoder, self._text, self._levels, self._at = decoder, text, levels, 0
        self._numbers: dict[Number, Number] = {}

    def parse(self) -> Any:
        value = self._value(1)
        if self._next():
            raise json.JSONDecodeError("Extra data", self._text, self._at)
        return value

    def _next(self) -> str:
        if (mark := self._text[self._at : self._at + 1]).isspace() and (space := _SPACE.match(self._text, self._at)):
            self._at = space.end()
            return self._text[self._at : self._at + 1]
        return mark

    def _takes(self, mark: str) -> bool:
        found = self._next() == mark
        self._at += found
        return found

    def _require(self, mark: str) -> None:
        if not self._takes(mark):
            raise json.JSONDecodeError(f"Expecting '{mark}' delimiter", self._text, self._at)

    def _value(self, level: int) -> Any:
        if (mark := self._next()) in ("[", "{"):
            if level > self._levels + 1:
                with suppress(json.JSONDecodeError):  # Most are short, and the decoder is far quicker.
                    value, size = self._decoder.raw_decode(self._text[self._at : self._at + _SHORT])
                    self._at += size
                    return value
            self._at += 1
            return self._array(level) if mark == "[" else self._object(level)
        value, self._at = self._decoder.raw_decode(self._text, self._at)
        is_short_number = type(value) is Number and len(value) <= 4  # They are few, so each needs only one object.
        return self._numbers.setdefault(value, value) if is_short_number else value

    def _array(self, level: int) -> list[Any]:
        done, run, start = list[Any](), list[Any](), self._at
        while not self._takes("]"):
            if done or run:
                self._require(",")
            run.append(self._value(level + 1))
            if self._at - start > _RUN and level > self._levels:
                done += _written(run)
                run, start = [], self._at
        return done + (_written(run) if level == self._levels + 1 else run)

    def _object(self, level: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        while not self._takes("}"):
            if members:
                self._require(",")
            if self._next() != '"':
                raise json.JSONDecodeError("Expecting property name enclosed in double quotes", self._text, self._at)
            key = self._value(level)
            self._require(":")
            members.pop(key, None)  # a repeated key takes its last position as well as its last value
            value = self._value(level + 1)
            members[key] = _written([value])[0] if level > self._levels and type(value) in (list, dict) else value
        return members

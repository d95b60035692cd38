"""The value rules for char, varchar, text, nchar, nvarchar, ntext and xml."""

import re
from collections.abc import Sequence
from datetime import date, time
from typing import Any
from uuid import UUID
from xml.parsers import expat

import numpy as np
import pyarrow as pa

from loader.batches.columns import spans, unit_offsets
from loader.batches.jsontext import base64_of
from loader.catalog import MAX, Column
from loader.catalog.collations import codec_of
from loader.coercion.rule import Refused, Rule, json_text

_XML_DECLARATION = re.compile(r"\A\ufeff?<\?xml\s[^>]*\?>")
_WRAPPER = "_Zq_"


def as_text(value: Any) -> str:
    if isinstance(value, str | UUID):
        return str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        raise Refused("bytes, not text")
    text = base64_of(value)
    return json_text(value, storing=True) if text is None else text


class TextRule(Rule):
    blank_is_null = False

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.code_page = (column.code_page or 1252) if self.type.uses_code_page else None
        self.codec = codec_of(self.code_page) if self.code_page else "utf-16-le"

    def one(self, value: Any) -> str:
        text = as_text(value)
        if "\0" in text:
            raise Refused("holds the character U+0000, which not every target can store")
        width = self._width(text)
        if self.type.name == "xml":
            return _well_formed(text)
        surplus = 0 if self.type.length == MAX else width - self.type.length
        if surplus <= 0:
            return text
        if text.endswith(" " * surplus):
            return text[:-surplus]
        if self.column.rules.truncate:
            self.changes["truncated"] += 1
            size = self.type.length * (1 if self.code_page else 2)
            return text.encode(self.codec)[:size].decode(self.codec, "ignore")  # drops a character cut in half
        raise Refused(f"{width} {'bytes' if width > len(text) and self.code_page else 'characters'} long")

    def _width(self, text: str) -> int:
        try:
            return len(text.encode(self.codec)) // (1 if self.code_page else 2)
        except UnicodeEncodeError as error:
            point = ord(text[error.start])
            if 0xD800 <= point <= 0xDFFF:
                raise Refused("not valid Unicode: a lone surrogate, or bytes that are not UTF-8") from None
            raise Refused(f"U+{point:04X} is not in code page {self.code_page}") from None

    def many(self, values: Sequence[Any], kinds: set[type]) -> pa.Array | None:
        if kinds != {str}:
            return None
        array = pa.array(values, self.arrow)
        return array if self.fits(array) else None

    def fits(self, array: pa.Array) -> bool:
        """Whether every value is sure to be stored just as it is."""
        offsets, data = spans(array)
        if self.type.name == "xml" or not data.all():
            return False
        widths = np.diff(offsets)
        if data.size and data.max() >= 128 and self.codec != "utf-8":
            if self.code_page:
                text = str(data.data, "utf-8")
                try:
                    if len(text.encode(self.codec)) != len(text):
                        return False
                except UnicodeEncodeError:
                    return False
            if self.type.length != MAX and widths.max() > self.type.length:
                widths = np.diff(unit_offsets(offsets, data))
        return self.type.length == MAX or widths.max(initial=0) <= self.type.length


class XmlRule(TextRule):
    def many(self, values: Sequence[Any], kinds: set[type]) -> pa.Array | None:
        """Checks the values as one document, since starting a parser costs more than a short value does."""
        if kinds != {str}:
            return None
        whole = "".join(filter(None, values)).encode()
        if b"\0" in whole or _WRAPPER.encode() in whole:
            return None
        if b"<?xml" in whole:
            values = [value and _XML_DECLARATION.sub("", value) for value in values]
        # No value can close a wrapper. One that leaves a comment or the like open hides the wrapper's own end from
        # the parser, and `closers` then ends it before the next wrapper starts.
        closers = "<!----><?p?><![CDATA[]]>" if b"<!" in whole or b"<?" in whole else ""
        inside = f"</{_WRAPPER}>{closers}<{_WRAPPER}>".join(filter(None, values))
        try:
            expat.ParserCreate().Parse(f"<x><{_WRAPPER}>{inside}</{_WRAPPER}></x>", True)
        except expat.ExpatError:
            return None
        return pa.array(values, self.arrow)


def _well_formed(text: str) -> str:
    # SQL Server stores no declaration, and refuses Unicode text whose declaration names UTF-8.
    text = _XML_DECLARATION.sub("", text)
    try:
        expat.ParserCreate().Parse(f"<x>{text}</x>", True)  # wrapped, since the xml type accepts fragments
    except expat.ExpatError as error:
        raise Refused(f"not well-formed XML: {expat.ErrorString(error.code)}") from None
    return text

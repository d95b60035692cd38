"""Decodes a chunk of CSV into typed batches. Rows are turned into JSON records, so the same value rules apply."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from loader.batches.columns import slots
from loader.catalog import Column
from loader.catalog.matching import as_headed
from loader.coercion.remedies import Remedies
from loader.coercion.rule import Number
from loader.contracts import INDEX_MASK, POSITION, Bytes, Malformed, Refusal, Tally
from loader.sources.csv.header import NOT_UTF8, Header, cells_of, is_trailer
from loader.sources.csv.numbers import mark_of, plain_number, sign_first
from loader.sources.csv.terminators import counted_rows
from loader.sources.json.file import JsonFormat

Record = dict[str, str]

# The csv module drops quotes, so a quoted cell that would then look like NULL is marked with this character first.
# Decoded text can never contain it.
_QUOTED = "\ud800"
# Text like 1E5 is usually a code, not a number: programs write an exponent after a decimal point, or with a sign.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?", re.ASCII)
_SET_DECIMAL = 'set the source\'s decimal to "," or "."'


class Piece(NamedTuple):
    """Some rows of a chunk, as JSON records. Those that are already refused are among them."""

    json: Bytes
    records: int
    refusals: dict[int, Refusal]  # by the record's index in the chunk


class CsvDecoder:
    def __init__(self, header: Header, decimal: str | None, null: str | None, columns: Sequence[Column]) -> None:
        self._header, self._decimal, self._null = header, decimal, null
        self._json = JsonFormat().decoder(columns)
        self._marks: set[tuple[str, str]] = set()  # how each numeric column has used points and commas
        columns = as_headed(columns, header.names)
        self._null_if = {column.name: Remedies(column) for column in columns if column.rules.null_if}
        numeric = {
            c.name.lower(): c
            for c in columns
            if c.type.family in ("integer", "decimal", "float") or c.type.is_number_as_text or c.type.is_opaque_money
        }
        self._numeric = {name: numeric[name.lower()] for name in header.names if name.lower() in numeric}
        # The root of a hierarchy has no bytes, and as empty text it would be NULL.
        nodes = {c.name.lower() for c in columns if (c.narrow or c.type).name == "hierarchyid"}
        self._empty_values = {n: "0x" for n, name in enumerate(header.names) if name.lower() in nodes}
        required = {column.name.lower() for column in columns if not column.nullable}
        empty_means_null = null == "" or (header.all_quoted and null is None)
        self._empty_is_null = [name for name in header.names if empty_means_null and name.lower() not in required]
        # Some programs quote the NULL marker, so a quoted marker is a value only in a text column.
        self._never_text = {c.name.lower() for c in columns if c.type.family != "text"} | numeric.keys()
        self._marked = {'""'} if header.all_quoted or not null else {'""', '"' + null.replace('"', '""') + '"'}
        separator, quoted = re.escape(header.delimiter), r'"(?:[^"]++|"")*+"' if header.quoted else "(?!)"
        cell = rf" *({quoted})|(?<={separator}) +" if header.spaced else f"({quoted})"
        self._cell_start = re.compile(rf"(?<![^{separator}\r\n])(?:{cell})")

    def _prepared(self, match: re.Match[str]) -> str:
        """Rewrites the start of a cell: drops the blanks after the separator, and adds _QUOTED where it is needed."""
        return f'"{_QUOTED}{match[1][1:]}' if match[1] in self._marked else match[1] or ""

    def _rows(self, data: Bytes) -> list[list[str]]:
        text, rows = str(data, "utf-8", "surrogateescape"), list[list[str]]()
        damaged = not text.isascii() and re.search("[\udc80-\udcff]", text)
        header = self._header
        text = header.ends.translated(text)
        if header.spaced or (header.quoted and any(cell in text for cell in self._marked)):
            text = self._cell_start.sub(self._prepared, text)
        # A row of quoted empty cells is a record, unless that is how this file writes a blank row.
        blank = _QUOTED if header.all_quoted and len(header.names) > 1 else ""
        may_have_trailer = " affected)" in text and (header.ruled or len(header.names) > 1)
        if header.counts_cells:
            found = counted_rows(text, header.delimiter, len(header.names))
        else:
            found = cells_of(text, header.delimiter, False, header.quoted, strict=True)
        try:
            for row in found:
                if damaged and damaged[0] in "".join(row):
                    raise Malformed(len(rows), f"the text {NOT_UTF8}")
                if may_have_trailer and is_trailer(row):
                    continue
                if "".join(row).replace(blank, "").strip() or (header.keeps_blank and len(row) == len(header.names)):
                    rows.append(row)
        except csv.Error as error:
            remedy = 'If quotes are plain text in this file, set the source\'s quote to ""'
            raise Malformed(len(rows), f"a quote is not closed, or is out of place ({error}). {remedy}") from None
        return self._as_meant(rows, text)

    def _as_meant(self, rows: list[list[str]], text: str) -> list[list[str]]:
        """Undoes the translation of the terminators, and bcp's spelling of empty text."""
        header = self._header
        if not header.ends.are_plain:
            rows = [list(map(header.ends.restored, row)) for row in rows]
        if "\0" in text:  # bcp writes empty text as one NUL, since an empty cell is NULL.
            empty = self._empty_values
            rows = [[empty.get(n, _QUOTED) if cell == "\0" else cell for n, cell in enumerate(row)] for row in rows]
        return rows

    def _numeric_cell(self, name: str, text: str) -> str | None:
        """Returns a numeric column's cell as the value rules take it, or None if its decimal mark is in doubt."""
        column = self._numeric[name]
        if column.name in self._null_if and self._null_if[column.name].makes_null(text):
            return text
        number = self._number(sign_first(text))
        if number is not None and not self._decimal and (mark := mark_of(text.strip(), number)):
            self._marks.add((column.name, mark))
        return number

    def _number(self, text: str) -> str | None:
        return plain_number(text, self._decimal, self._header.delimiter)

    def _is_null(self, name: str, text: str) -> bool:
        """Whether a cell means NULL although its NULL marker is quoted or padded with blanks."""
        if text == self._null:  # so it was quoted
            return name.lower() in self._never_text
        return (self._header.padded or self._header.spaced) and text != text.strip(" ") == self._null

    def _misaligned(self, cells: int, needed: int) -> str:
        if self._header.lines:
            return f"the row has {cells} cells, and the header {needed}"
        reason = f"the row has {cells} cells for {needed} columns"
        if cells < needed and not self._header.ends.line_end:
            reason += '. If cells hold line breaks without quotes, set the source\'s quote = "" and line_end = "\\n"'
        return reason

    def _records(self, data: Bytes) -> tuple[list[Record], dict[int, Refusal]]:
        names, records, refusals = self._header.names, [], {}
        needed = max(number for number, name in enumerate(names, 1) if name)
        for index, row in enumerate(self._rows(data)):
            cells = zip(names, row, strict=False)
            record = {name: cell.removeprefix(_QUOTED) for name, cell in cells if cell and cell != self._null}
            if null := self._null:
                record = {
                    name: text for name, text in record.items() if not (null in text and self._is_null(name, text))
                }
            for name in self._empty_is_null:
                if record.get(name) == "":
                    del record[name]
            records.append(record)
            if len(row) < needed or "".join(row[len(names) :]).replace(_QUOTED, "").strip():
                reason = self._misaligned(len(row), needed)
                refusals[index] = Refusal(index, "", "", "", reason, misaligned=True)
                record |= {f"cell {n + 1}": row[n].replace(_QUOTED, "") for n in range(len(names), len(row))}
                continue
            for name, column in self._numeric.items():
                if (text := record.get(name)) and not text.isdigit():
                    if (number := self._numeric_cell(name, text)) is None:
                        reason = "its point contradicts the source's decimal" if self._decimal else _SET_DECIMAL
                        refusals.setdefault(
                            index, Refusal(index, column.name, f'"{text[:60]}"', str(column.type), reason)
                        )
                    else:
                        record[name] = number
        return records, refusals

    def _piece(self, data: Bytes, before: int) -> Piece:
        """Rewrites whole rows, which follow `before` records of their chunk."""
        try:
            records, refusals = self._records(data)
        except Malformed as error:
            raise Malformed(before + error.index, error.reason) from None
        for refusal in refusals.values():
            refusal.index += before
        return Piece(orjson.dumps(records)[1:-1], len(records), {r.index: r for r in refusals.values()})

    def _pieces(self, data: Bytes) -> Iterator[Piece]:
        yield self._piece(data, 0)

    def decode(self, data: Bytes, first: int, tally: Tally) -> Iterator[pa.RecordBatch]:
        own, refusals = Tally(), dict[int, Refusal]()
        for piece in self._pieces(data):
            refusals |= piece.refusals
            for batch in self._json.decode(piece.json, first, own) if piece.records else ():
                if piece.refusals and len(batch):
                    indexes = slots(batch.column(POSITION), np.int64) & INDEX_MASK
                    batch = batch.filter(~np.isin(indexes, list(piece.refusals)))
                yield batch
        own.ignored = {name for name in own.ignored if name in self._header.names}
        own.markers = {found for found in own.markers if found[1] != self._null}  # It was quoted, and so is real text.
        own.markers |= self._marks
        tally.add(own)
        for refusal in own.refusals:
            refusal.reason = refusal.reason.replace("the record has no such key", "the cell is empty")
        tally.refusals += [*(r for r in own.refusals if r.index not in refusals), *refusals.values()]

    def originals(self, data: Bytes, indexes: Sequence[int]) -> list[bytes]:
        found, before = dict[int, bytes](), 0
        for piece in self._pieces(data):
            if here := [index for index in indexes if 0 <= index - before < piece.records]:
                found.update(zip(here, self._json.originals(piece.json, [n - before for n in here]), strict=True))
            before += piece.records
        return [found[index] for index in indexes]

    def guessed(self, data: Bytes) -> Iterator[dict[str, Any]]:
        """Yields records for `infer`, converting the cells that look like numbers or booleans."""
        records, refusals = self._records(data)
        for refusal in refusals.values():
            raise Malformed(refusal.index, refusal.reason)
        for record in records:
            yield dict.fromkeys(filter(None, self._header.names)) | {k: self._guess(v) for k, v in record.items()}

    def _guess(self, text: str) -> Any:
        if text in ("true", "false", "True", "False", "TRUE", "FALSE"):
            return text.lower() == "true"
        number = self._number(text) if text[:1] in "-0123456789" else None
        if number and not self._decimal and number != text.strip() and "." not in number:
            return text  # Groups of digits with no fraction may be an IP address, a telephone number or a list.
        return Number(number) if number and _PLAIN_NUMBER.fullmatch(number) else text

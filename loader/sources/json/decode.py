"""The Python lane: decodes a chunk of JSON records into typed batches, using orjson."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from loader.batches.columns import Numbers
from loader.catalog import Column
from loader.coercion.records import Inexact, Lossy, Record, RecordConverter, kinds_of, require_exact
from loader.coercion.rule import Number, Rule
from loader.contracts import Bytes, Malformed, Tally
from loader.sources.json.dense import DenseParser, is_dense
from loader.sources.json.scan import first_deeper_than, record_ends
from loader.sources.json.split import NOT_AN_OBJECT, SPACE, find_cut

MAX_DEPTH = 200
# Python objects take many times their JSON's space, so a chunk is parsed a piece at a time.
_PIECE_BYTES = 2**19
_NUMBER_CHARACTERS = bytes.maketrans(b"123456789.eE", b"0" * 12)
_TINY = re.compile(rb"[eE]-[0-9]{3}")


def floats_are_exact(data: bytes) -> bool:
    """Whether every number here has at most 15 digits, and so survives being read as a double."""
    if b"0" * 17 in data.translate(_NUMBER_CHARACTERS):
        return False
    return not ((b"e-" in data or b"E-" in data) and _TINY.search(data))


def _last_wins(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):  # a repeated key takes its last position as well as its last value
        for key, _ in pairs:
            record[key] = record.pop(key)
    return record


_EXACT = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_last_wins)


def _malformed(data: bytes, offset: int, reason: str) -> Malformed:
    return Malformed(len(record_ends(data[:offset])), reason)


def parse_exactly(data: bytes, dense: bool = False) -> list[Record]:
    """Parses records more slowly than orjson, but keeps each number's text.

    NaN and invalid Unicode are let through, for the column's rule to judge. For `dense`, see dense.py.
    """
    _check_depth(data)
    text = "[" + data.decode(errors="surrogateescape") + "]"
    try:
        return _only_objects(DenseParser(_EXACT, text, 2).parse() if dense else _EXACT.decode(text))
    except json.JSONDecodeError as error:
        offset = len(text[1 : error.pos].encode(errors="surrogateescape"))
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        raise _malformed(data, offset, f"not valid JSON: {reason[0].lower()}{reason[1:]}") from None


def parse_values(data: bytes, rule: Rule) -> list[Any]:
    """Parses one column's values, which are valid JSON with commas between, as exactly as its rule needs."""
    array = b"[" + data + b"]"
    if (b"[" in data or b"{" in data) and is_dense(data):
        return list(DenseParser(_EXACT, array.decode(errors="surrogateescape"), 1).parse())
    try:
        values: list[Any] = orjson.loads(array)
        require_exact(rule, kinds_of(values), lambda: floats_are_exact(data))
    except (orjson.JSONDecodeError, Inexact):
        values = []  # frees the first result before parsing again
        values = list(_EXACT.decode(array.decode(errors="surrogateescape")))
    return values


def _check_depth(data: bytes) -> None:
    if (offset := first_deeper_than(data, MAX_DEPTH)) is not None:
        raise _malformed(data, offset, f"nested more than {MAX_DEPTH} levels deep")


def _only_objects(records: list[Any]) -> list[Record]:
    if set(map(type, records)) != {dict}:
        raise Malformed(next((i for i, r in enumerate(records) if type(r) is not dict), 0), NOT_AN_OBJECT)
    return records


def pieces(data: bytes) -> Iterator[bytes]:
    """Splits a chunk between records, into pieces of about _PIECE_BYTES."""
    start, size = 0, _PIECE_BYTES
    while start + size < len(data):
        if cut := find_cut(data, start + size, start):
            yield data[start : cut[0]]
            start, size = cut[1], _PIECE_BYTES
        else:
            size *= 2
    yield data[start:]


class JsonDecoder:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._converter = RecordConverter(columns)

    def decode(self, data: Bytes, first: int, tally: Tally) -> Iterator[pa.RecordBatch]:
        try:
            for piece in pieces(bytes(data)):
                yield from self.piece(piece, first + tally.records, tally)
        except Malformed as error:
            raise Malformed(tally.records + error.index, error.reason) from None

    def originals(self, data: Bytes, indexes: Sequence[int]) -> list[bytes]:
        edges = [0, *record_ends(data).tolist()]
        return [bytes(data[edges[index] : edges[index + 1]]).lstrip(SPACE + b",") for index in indexes]

    def piece(self, data: bytes, positions: int | Numbers, tally: Tally) -> Iterator[pa.RecordBatch]:
        """Decodes part of a chunk. `positions` is the first record's position, or an array with one for each record."""

        def place(records: list[Record]) -> Numbers:
            return np.arange(positions, positions + len(records)) if isinstance(positions, int) else positions

        dense = is_dense(data)
        try:
            if dense:
                raise Inexact
            records = _only_objects(orjson.loads(b"[" + data + b"]"))
            if b"[" in data or data.count(b"{") - len(records) >= MAX_DEPTH:
                _check_depth(data)
            lossy = Lossy(cache(lambda: floats_are_exact(data)), cache(lambda: parse_exactly(data)))
            yield from self._converter.batches(records, place(records), tally, lossy)
        except (orjson.JSONDecodeError, Inexact):
            records = []  # frees the first result before parsing again
            records = parse_exactly(data, dense)
            yield from self._converter.batches(records, place(records), tally)
        tally.records += len(records)

"""binary, varbinary, image and uniqueidentifier."""

import binascii
import re
from typing import Any
from uuid import UUID

from loader.catalog import MAX
from loader.coercion.rule import Number, Refused, Rule

_DASHED = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_GUID = re.compile(rf"({_DASHED}|[0-9a-f]{{32}})|\{{({_DASHED})\}}|\(({_DASHED})\)", re.IGNORECASE)


class BinaryRule(Rule):
    blank_is_null = False

    def one(self, value: Any) -> bytes:
        data = bytes(value) if isinstance(value, bytes | bytearray | memoryview) else _from_base64(value)
        if self.type.length != MAX and len(data) > self.type.length:
            raise Refused(f"{len(data)} bytes long")
        return data.ljust(self.type.length, b"\0") if self.type.name == "binary" else data


def _from_base64(value: Any) -> bytes:
    if isinstance(value, str) and not isinstance(value, Number):
        try:
            # Some encoders wrap their lines.
            return binascii.a2b_base64(value.replace("\r", "").replace("\n", ""), strict_mode=True)
        except ValueError:
            pass
    raise Refused("not Base64")


class UuidRule(Rule):
    def one(self, value: Any) -> bytes:
        if isinstance(value, UUID):
            return value.bytes
        if isinstance(value, str) and not isinstance(value, Number) and (match := _GUID.fullmatch(value.strip())):
            return bytes.fromhex((match[1] or match[2] or match[3]).replace("-", ""))
        raise Refused("not a GUID")

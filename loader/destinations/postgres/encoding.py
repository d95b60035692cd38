"""Chooses what COPY is sent: its binary format from the compiled encoder, or else the CSV of `rows.py`.

The binary format is less work for the server too. It has no way to give a value as text for the server to read.
"""

import pyarrow as pa

from loader.catalog import Column
from loader.contracts import Encoder, Stage
from loader.destinations import compiled
from loader.destinations.compiled import Field, Form

_FORMS = {
    "bit": Form.BIT,
    "integer": Form.NUMBER,
    "float": Form.NUMBER,
    "decimal": Form.DECIMAL,
    "uuid": Form.GUID,
    "date": Form.DATE,
    "time": Form.TIME,
    "datetime": Form.DATETIME2,
    "datetimeoffset": Form.DATETIMEOFFSET,
    "text": Form.BYTES,
    "binary": Form.BYTES,
}


def copy_encoder(stage: Stage) -> Encoder:
    """The stage's `detail` says whether its table takes the binary format."""

    def as_csv(batch: pa.RecordBatch) -> pa.Buffer:
        from loader.destinations.postgres import rows

        return rows.encode(batch, stage)

    if not (stage.detail and compiled.is_available()):
        return as_csv
    from loader.destinations.compiled import _rows

    return compiled.encoder(_rows.postgres, list(map(_field, stage.columns)), as_csv)


def _field(column: Column) -> Field:
    return Field(column.name, _FORMS[column.type.family], scale=column.type.scale)

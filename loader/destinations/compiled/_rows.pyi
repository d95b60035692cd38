from typing import Any

# Form, width, prefix, precision and scale; the first slot; validity, slots, data and table. See Field in field.h.
Spec = tuple[Any, ...]

def sqlserver(specs: tuple[Spec, ...], rows: int, /) -> bytearray | None: ...
def postgres(specs: tuple[Spec, ...], rows: int, /) -> bytearray | None: ...

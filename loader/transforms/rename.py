"""Rename."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from loader.catalog import Column
from loader.catalog.model import find_column
from loader.contracts import POSITION, Apply, Derived, StepContext
from loader.errors import ConfigError
from loader.transforms.base import Base, without


@dataclass(frozen=True)
class Rename(Base):
    """`names` maps old names, or positions from 0, to new ones. A list renames the first columns in order."""

    names: Mapping[str, str] | Mapping[int, str] | Sequence[str]
    keeps_values = True

    def _pairs(self) -> list[tuple[str | int, str]]:
        return [*self.names.items()] if isinstance(self.names, Mapping) else [*enumerate(self.names)]

    def columns(self, inputs: Sequence[Column]) -> Sequence[Derived]:
        new = {}
        for old, name in self._pairs():
            if isinstance(old, int) and not 0 <= old < len(inputs):
                raise ConfigError(f"Rename's input has {len(inputs)} columns, so none at position {old}.")
            new[(inputs[old] if isinstance(old, int) else self.find(inputs, old)).name] = name
        return [Derived(replace(column, name=new.get(column.name, column.name)), column.name) for column in inputs]

    def inputs(self, outputs: Sequence[Column]) -> Sequence[Column]:
        old = {
            find_column(outputs, name, "What follows Rename").name: was
            for was, name in self._pairs()
            if isinstance(was, str)
        }
        vacated = {name.lower() for name in old.values()} - {name.lower() for name in old}
        return [replace(column, name=old.get(column.name, column.name)) for column in without(outputs, vacated)]

    def start(self, context: StepContext) -> Apply:
        names = [*(derived.column.name for derived in self.columns(context.inputs)), POSITION]
        return lambda batch, fail: [batch.rename_columns(names)]

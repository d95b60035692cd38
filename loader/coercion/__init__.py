"""The value rules, which convert a source's value to a column's type or say why it does not fit."""

from loader.catalog import Column
from loader.coercion.binary import BinaryRule, UuidRule
from loader.coercion.clr import clr_rule
from loader.coercion.native import native_rule
from loader.coercion.numbers import BitRule, DecimalRule, FloatRule, IntegerRule
from loader.coercion.rule import Rule
from loader.coercion.temporal import DateRule, DateTimeOffsetRule, DateTimeRule, TimeRule
from loader.coercion.text import TextRule, XmlRule
from loader.coercion.validated import ValidatedRule

_RULES: dict[str, type[Rule]] = {
    "bit": BitRule,
    "integer": IntegerRule,
    "decimal": DecimalRule,
    "float": FloatRule,
    "date": DateRule,
    "time": TimeRule,
    "datetime": DateTimeRule,
    "datetimeoffset": DateTimeOffsetRule,
    "text": TextRule,
    "binary": BinaryRule,
    "uuid": UuidRule,
}


def rule_for(column: Column) -> Rule:
    kind = column.type
    usual = XmlRule if kind.name == "xml" else _RULES.get(kind.family, Rule)
    rule = clr_rule(kind.name)(column) if kind.is_clr else native_rule(column) or usual(column)
    return ValidatedRule(rule) if kind.validator else rule

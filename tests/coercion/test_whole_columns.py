"""A rule's way with a whole column must give what its way with one value gives."""

from itertools import product

from loader.catalog import MAX, Column, SqlType
from loader.catalog.types import NativeType
from loader.coercion import rule_for


def test_xml_values_cannot_mend_each_other():
    rule = rule_for(Column("v", SqlType("xml", MAX)))
    good = ["", "<a/>é", "<!--a--><?p?><![CDATA[<]]>", "<?xml version='1.0'?><a/>", "-->", "?>", "'/>"]
    bad = [
        "<a>",
        "</a>",
        "<!--",
        "<!-- -",
        "<![CDATA[",
        "]]>",
        "<?p ",
        "<a b='",
        "</x><x>",
        "</_Zq_><_Zq_>",
        "<?xml \0?>",
    ]
    for pair in product(good + bad, repeat=2):
        array = rule.many([pair[0], None, pair[1]], {str})
        if set(pair) <= set(good):
            assert array.to_pylist() == [rule.one(pair[0]), None, rule.one(pair[1])]
        else:
            assert array is None, pair


def test_only_plain_numerics_are_stored_as_written():
    rule = rule_for(Column("v", SqlType("nvarchar", MAX, native=NativeType("numeric", is_numeric=True))))
    for text in ["0", "0.000", "-0.010", "1" * 60 + ".50", "-7"]:
        assert rule.many([text, None], {str}).to_pylist() == [rule.one(text), None]
    for text in ["-0", "-0.00", "01", "1.", ".5", "1e2", "+1", " 1", "", "1\n"]:
        assert rule.many([text], {str}) is None, text

"""The code page that a SQL Server collation gives to char, varchar and text."""

import re

UTF8 = 65001

_LANGUAGES = {
    874: "thai",
    932: "japanese",
    936: "chinese_prc chinese_simplified",
    949: "korean",
    950: "chinese_taiwan chinese_traditional chinese_hong_kong",
    1250: "albanian bosnian_latin croatian czech hungarian polish romanian serbian_latin slovak slovenian",
    1251: "bosnian_cyrillic cyrillic kazakh macedonian serbian_cyrillic tatar ukrainian",
    1252: "danish finnish french german icelandic latin1 modern_spanish norwegian traditional_spanish",
    1253: "greek",
    1254: "azeri_latin turkish uzbek_latin",
    1255: "hebrew",
    1256: "arabic persian urdu",
    1257: "estonian latvian lithuanian",
    1258: "vietnamese",
}


def code_page_of(collation: str) -> int | None:
    name = collation.lower()
    if name.endswith("_utf8"):
        return UTF8
    if stated := re.search(r"_cp(\d+)_", name):
        return 1252 if stated[1] == "1" else int(stated[1])
    return next((page for page, names in _LANGUAGES.items() if name.startswith(tuple(names.split()))), None)


def codec_of(code_page: int) -> str:
    return "utf-8" if code_page == UTF8 else f"cp{code_page}"

"""The three ways to name a SQL Server database, as one set of ODBC keywords."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from loader.errors import ConfigError

_PAIR = re.compile(
    r"""[\s;]*([^=;]+?)\s*=\s*(?:\{((?:[^}]|\}\})*)\}|"((?:[^"]|"")*)"|'((?:[^']|'')*)'|([^;]*?))\s*(?:;[\s;]*|\Z)"""
)
_ADO_NET = {
    **dict.fromkeys(("data source", "address", "addr", "network address"), "server"),
    **dict.fromkeys(("user id", "user", "username"), "uid"),
    "password": "pwd",
    "initial catalog": "database",
    "integrated security": "trusted_connection",
    "application name": "app",
    "workstation id": "wsid",
    "failover partner": "failover_partner",
}
_SPACED = (
    "trust server certificate",
    "multi subnet failover",
    "host name in certificate",
    "application intent",
)
_SWITCHES = ("encrypt", "trustservercertificate", "trusted_connection", "multisubnetfailover")
_YES_NO = {"true": "yes", "sspi": "yes", "false": "no"}
# These tune .NET's own client, and mean nothing to a driver.
_DROPPED = re.compile(r"multiple ?active.*|persist.*|.*pool.*|.*time ?out|packet size|provider|enlist")


def _from_url(url: str) -> list[tuple[str, str]]:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        parts = None
    if parts is None or not parts.hostname or "@" in parts.path or parts.fragment:
        raise ConfigError(
            "The target is not of the form mssql://user:password@host:port/database. In a password, write "
            "/ as %2F, ? as %3F and # as %23."
        )
    pairs = [
        ("server", unquote(parts.hostname) + (f",{port}" if port else "")),
        ("database", unquote(parts.path.lstrip("/"))),
        ("uid", unquote(parts.username or "")),
        ("pwd", unquote(parts.password or "")),
    ]
    return [(key, value) for key, value in pairs if value] + parse_qsl(parts.query)


def _from_keywords(text: str) -> list[tuple[str, str]]:
    pairs, position = [], 0
    while position < len(text):
        if not (match := _PAIR.match(text, position)):
            raise ConfigError(
                "The target is not a list of keyword=value pairs. Put a value that holds a semicolon in {braces}."
            )
        group = match.lastindex or 5
        closing = {2: "}", 3: '"', 4: "'"}.get(group, "")
        pairs.append((match[1], match[group].replace(closing * 2, closing)))
        position = match.end()
    return pairs


@dataclass(frozen=True)
class Address:
    keywords: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, target: str) -> "Address":
        keywords = {}
        is_url = re.match(r"mssql(\+\w+)?://", target, re.IGNORECASE)
        for key, value in _from_url(target) if is_url else _from_keywords(target):
            key = key.lower()
            key = key.replace(" ", "") if key in _SPACED else _ADO_NET.get(key, key)
            if key in _SWITCHES:
                value = _YES_NO.get(value.lower(), value)
            elif key == "authentication":
                value = value.replace(" ", "")
            if not _DROPPED.fullmatch(key):
                keywords[key] = value
        if not keywords.keys() & {"server", "dsn", "driver"}:
            raise ConfigError("The target's connection string names no Server.")
        return cls(keywords)

    @property
    def database(self) -> str | None:
        return self.keywords.get("database")

    def odbc(self, **overrides: str) -> str:
        return ";".join(
            f"{key}={value}" if re.fullmatch(r"[\w.,:\\/-]*", value) else f"{key}={{{value.replace('}', '}}')}}}"
            for key, value in {"app": "devdb-loader", **self.keywords, **overrides}.items()
        )

    def hide(self, message: str) -> str:
        password = self.keywords.get("pwd")
        return message.replace(password, "***") if password else message

    def __str__(self) -> str:
        return f"{self.keywords.get('server') or self.keywords.get('dsn', 'ODBC')}/{self.database or ''}".rstrip("/")

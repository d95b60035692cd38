from pathlib import Path

import pytest

from loader.destinations.address import anchored, destination_for
from loader.destinations.sqlserver.address import Address
from loader.errors import ConfigError


@pytest.mark.parametrize(
    "target",
    [
        "mssql://me:p%40ss%3B%7D@host:1444/db?TrustServerCertificate=yes",
        "Server=host,1444;Database=db;UID=me;PWD={p@ss;}}};TrustServerCertificate=yes",
        'Data Source=host,1444; Initial Catalog=db; User ID=me; Password="p@ss;}"; Trust Server Certificate=True; '
        "MultipleActiveResultSets=true;",
    ],
)
def test_three_spellings_of_one_server(target):
    assert Address.parse(target).odbc() == (
        "app=devdb-loader;server=host,1444;database=db;uid=me;pwd={p@ss;}}};trustservercertificate=yes"
    )
    destination = destination_for(target)
    assert destination.name == "SqlServer:host,1444/db"
    assert "p@ss" not in repr(destination)


@pytest.mark.parametrize("target", ["mysql://me:secret@h/d", "mssql://me:secret/x@h/d", "PWD=secret", "secret"])
def test_a_bad_target_is_not_repeated(target):
    with pytest.raises(ConfigError) as caught:
        destination_for(target)
    assert "secret" not in str(caught.value)


def test_a_duckdb_path_is_relative_unless_it_has_four_slashes():
    assert destination_for(anchored("duckdb:///a.duckdb", Path("x"))).path == Path("x/a.duckdb")
    assert destination_for(anchored("duckdb:////a.duckdb", Path("x"))).path == Path("/a.duckdb")

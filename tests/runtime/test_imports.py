"""A process imports only what its role needs."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from loader.runtime import imports


def test_the_command_starts_without_the_workers_libraries():
    heavy = "numpy pyarrow duckdb tqdm lxml faker cryptography psycopg pyodbc"
    program = f"import sys, loader.cli.app; print(*set('{heavy}'.split()) & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.parametrize(
    ("line", "expected"),
    [("--all", True), ("--config plan verify", True), ("plan --all", False), ("rebuild -h", False), ("", False)],
)
def test_only_a_command_with_workers_imports_for_them(line, expected):
    from loader.cli.app import has_workers

    assert has_workers(line.split()) == expected


def test_the_libraries_settings_do_not_reach_a_users_command(monkeypatch):
    monkeypatch.setattr(imports, "gc", SimpleNamespace(disable=int, freeze=int, enable=int))
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    with imports.starting():
        assert os.environ["OMP_NUM_THREADS"] == os.environ["OPENBLAS_NUM_THREADS"] == "1"
    assert (os.environ["OMP_NUM_THREADS"], os.environ.get("OPENBLAS_NUM_THREADS")) == ("7", None)


@pytest.mark.parametrize(
    ("caller", "gets_it"),
    [
        ({"__name__": "loader.batches"}, False),
        ({"__name__": "rules"}, True),
        ({"__name__": "loader.x", "pickle": 0}, True),
    ],
)
def test_a_library_gets_pandas_only_for_a_users_code(monkeypatch, tmp_path, caller, gets_it):
    (tmp_path / "pandas.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [imports.PandasOnRequest(), *sys.meta_path])
    monkeypatch.setitem(sys.modules, "pandas", None)  # This has the stand-in forgotten afterwards.
    del sys.modules["pandas"]
    exec("def probe():\n try: import pandas\n except ImportError: pass", library := {"__name__": "pyarrow.compute"})
    exec("probe()", {**caller, "probe": library["probe"]})
    assert ("pandas" in sys.modules) == gets_it

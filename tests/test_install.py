import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("lane", ["compiled", "python"])
def test_it_installs_from_an_sdist_and_runs_outside_the_checkout(tmp_path, lane):
    """The dependencies are this environment's; the package is built anew, with and without a compiler."""
    if lane == "python" and sys.platform == "win32":
        pytest.skip("CC does not choose the compiler on Windows")
    if lane == "compiled":
        pytest.importorskip("loader.sources.fastlane._native", reason="there is no compiler")
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    shutil.copytree(ROOT / "loader", source / "loader", ignore=shutil.ignore_patterns("*.so", "*.pyd", "__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE", "MANIFEST.in"):
        shutil.copy(ROOT / name, source)
    work.mkdir()
    env = {**os.environ, "PYTHONPATH": str(site), "LOADER_TARGET": "", **({"CC": "false"} if lane == "python" else {})}

    def python(*arguments, cwd=work):
        done = subprocess.run([sys.executable, *arguments], cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    python("-c", "from setuptools.build_meta import build_sdist; build_sdist('dist')", cwd=source)
    python("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, *source.glob("dist/*.tar.gz"))
    assert python("-c", "import loader; print(loader.__file__)").startswith(str(site))
    assert (site / "loader/py.typed").exists()
    assert (lane == "compiled") == any(
        path.suffix in (".so", ".pyd") for path in site.glob("loader/destinations/*/_rows*")
    )
    assert f"{lane} lane" in python("-m", "loader", "--version")
    python("-m", "loader", "sample", "--scale", "0.0001")
    assert "21 loaded, 1 no file. 8,7" in python("-m", "loader", "--all")
    assert "21 passed" in python("-m", "loader", "verify")

import shutil
import subprocess
import sys

from tests.support import ROOT

SECRETIVE = """
from loader import Parameter, SourcePlugin

class Vault(SourcePlugin):
    identity, version = "vault", "2.0.0"
    parameters = (Parameter("token", "", masked=True, forces_reload=False), Parameter("rows", "", 1))
    def entities(self): return ["only"]
    def fingerprint(self, entity): return "constant"
    def load(self, entity):
        self.log.warning("using %s", self.values["token"])
        if self.values["rows"] < 0: raise ValueError(self.values["token"])
        return ({"n": n} for n in range(self.values["rows"]))

class Impostor(Vault): pass
"""


def register(project, **entries):
    site = project.folder / "site"
    (site / "mine-1.dist-info").mkdir(parents=True, exist_ok=True)
    (site / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    lines = "".join(f"{name} = {value}\n" for name, value in entries.items())
    (site / "mine-1.dist-info/entry_points.txt").write_text(f"[devdb_loader.sources]\n{lines}")
    (site / "mine.py").write_text(SECRETIVE)
    project.env["PYTHONPATH"] = str(site)


def test_the_example_installs_as_a_package_and_loads_rows_and_artifacts(project):
    package, site = (
        shutil.copytree(ROOT / "examples/folder-plugin", project.folder / "package"),
        project.folder / "site",
    )
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--target", site, package],
        check=True,
        capture_output=True,
    )
    project.env["PYTHONPATH"] = str(site)
    (project.folder / "files/manuals").mkdir(parents=True)
    (project.folder / "files/manuals/pump.pdf").write_text("abc")
    project.schema(
        "CREATE TABLE Manual (Name text, Size int) CREATE TABLE Extra (Entity text, Row text, Title text, Type text)",
        """
        tables.Manual.source = { type = "folder", path = "files", entity = "manuals" }
        tables.Extra.source = { type = "folder", path = "files", artifacts = true }""",
    )
    project.load()
    assert project.db.rows("Manual") == [("pump.pdf", 3)]
    assert project.db.rows("Extra") == [("manuals", "pump.pdf", "pump", "PDF")]
    assert "Reading the folder manuals" in project.output.stderr
    listing = project.run("plugins", "--table", "Manual").stdout
    assert all(text in listing for text in ("folder 1.0.0", "csv ", "pattern (default *)", "entities: manuals"))


def test_masked_values_stay_hidden_and_only_some_changes_reload(project):
    register(project, vault="mine:Vault")

    def configure(token, rows):
        project.schema(
            "CREATE TABLE T (n bigint)", f"tables.T.source = {{ type = 'vault', token = '{token}', rows = {rows} }}"
        )

    for token, rows, status in [
        ("hush1", 2, "loaded"),
        ("hush2", 2, "unchanged"),
        ("hush2", 3, "loaded"),
        ("hush2", -1, "failed"),
    ]:
        configure(token, rows)
        assert project.load("--skip-unchanged", code=status == "failed")["T"]["status"] == status
        assert "hush" not in project.output.stderr + str(project.report)
    assert "token = ***" in project.run("plugins").stdout
    configure("hush", 10**15)
    assert project.run("preview", "T").stdout.split() == ["n", "bigint", *map(str, range(15))]


def test_a_broken_or_doubled_plugin_spoils_only_itself(project):
    register(project, vault="mine:Vault", second="mine:Impostor", missing="nowhere:Plugin")
    output = project.run("plugins", code=1)
    assert ("same identity" in output.stderr, "missing: ModuleNotFoundError" in output.stderr) == (True, True)
    project.schema("CREATE TABLE T (n int)", "tables.T.source = { type = 'vault' }")
    assert "same identity" in project.run("--all", code=2).stderr
    project.config("tables.T.source = { type = 'json' }")
    project.file("T", [{"n": 1}])
    assert project.load()["T"]["rows"] == 1

"""The one thing that pyproject.toml cannot yet say in a stable way: optional extensions."""

from pathlib import Path

from setuptools import Extension, setup

FOLDER = "loader/sources/fastlane"

setup(
    ext_modules=[
        Extension(
            "loader.sources.fastlane._native",
            [f"{FOLDER}/records.c", f"{FOLDER}/csv.c"],
            depends=sorted(path.as_posix() for path in Path(FOLDER).glob("*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            py_limited_api=True,
            optional=True,
        ),
        Extension(
            "loader.destinations.compiled._rows",
            ["loader/destinations/compiled/rows.c"],
            depends=[f"loader/destinations/compiled/{name}.h" for name in ("field", "postgres", "sqlserver", "text")],
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            py_limited_api=True,
            optional=True,
        ),
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

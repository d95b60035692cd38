"""The one thing that pyproject.toml cannot yet say in a stable way: an optional extension."""

from pathlib import Path

from setuptools import Extension, setup

FOLDER = "loader/sources/fastlane"

setup(
    ext_modules=[
        Extension(
            "loader.sources.fastlane._native",
            [f"{FOLDER}/records.c"],
            depends=sorted(path.as_posix() for path in Path(FOLDER).glob("*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            py_limited_api=True,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

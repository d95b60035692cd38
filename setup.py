"""The one thing that pyproject.toml cannot yet say in a stable way: an optional extension."""

from setuptools import Extension, setup

FOLDER = "loader/sources/fastlane"

setup(
    ext_modules=[
        Extension(
            "loader.sources.fastlane._native",
            [f"{FOLDER}/records.c"],
            depends=[f"{FOLDER}/{name}.h" for name in ("column", "numbers", "temporal", "text")],
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            py_limited_api=True,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

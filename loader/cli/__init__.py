"""The command line: a thin layer over the registry."""

from loader.cli.app import main

__all__ = ["main"]

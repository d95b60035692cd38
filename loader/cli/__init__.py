"""The command line: a thin layer over the registry."""

import sys


def main() -> None:
    try:
        from loader.cli import app  # here, since Ctrl-C may come while it is imported

        app.main()
    except KeyboardInterrupt:
        sys.exit(130)

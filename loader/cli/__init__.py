"""The command line: a thin layer over the registry."""

import sys

# Several workers need these, and with them numpy and pyarrow.
_FOR_WORKERS = ("loader.runtime.workers.parser", "loader.runtime.workers.writer")


def main() -> None:
    try:
        from loader.runtime import imports  # These are imported here, since Ctrl-C may come during an import.

        with imports.starting():
            from loader.cli import app
            from loader.runtime import fork_server

            if app.has_workers(sys.argv[1:]):
                fork_server.start(preload=_FOR_WORKERS)
        app.main()
    except KeyboardInterrupt:
        sys.exit(130)

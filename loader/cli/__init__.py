"""The command line: a thin layer over the registry."""

import sys

# Several workers need these, and with them numpy and pyarrow.
_FOR_WORKERS = ("loader.runtime.workers.parser", "loader.runtime.workers.writer")


def _refuse_tight_ulimit() -> None:
    """A run would refuse it too, but the libraries that it needs might not even load."""
    from loader.errors import ConfigError
    from loader.support import ulimits

    try:
        ulimits.usable_memory()
    except ConfigError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def main() -> None:
    try:
        from loader.runtime import imports  # These are imported here, since Ctrl-C may come during an import.

        with imports.starting():
            from loader.cli import app
            from loader.runtime import fork_server
            from loader.support import ulimits

            ulimits.spare_address_space()
            if app.has_workers(sys.argv[1:]):
                _refuse_tight_ulimit()
                fork_server.start(preload=_FOR_WORKERS)
        app.main()
    except KeyboardInterrupt:
        sys.exit(130)

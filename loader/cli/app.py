"""Chooses the command, and turns its result or error into an exit code."""

import io
import sys

import click

from loader import __version__
from loader.cli import extract, infer, init, listing, load, plan, plugins, preview, rebuild, sample, schema
from loader.cli.console import debug_option, log_to, show_error
from loader.cli.doctor.command import doctor
from loader.errors import ConfigError, explain, hide_passwords
from loader.runtime.streams import outlive_readers
from loader.sources.fastlane import lane
from loader.support.urls import hide_credentials

EXAMPLES = """\b
Examples:
  python -m loader sample                  write an illustrative cache into ./sample
  python -m loader --all --workers 8       load every table that has a file
  python -m loader rebuild                 build a whole new database, and swap it in
  python -m loader extract --all --source "$PRODUCTION" --cache-dir extracts
  python -m loader --table Branch --table 'WorkOrder*'
  python -m loader --all --cache-dir extracts --schema schema.sql \\
      --target 'mssql://user:password@host/devdb' --create-database

\b
Exit codes: 0 all loaded, 1 a table failed, 2 usage or configuration, 130 or 143 interrupted.
"""

_WITH_WORKERS = ("load", "rebuild", "extract", "check", "verify", "doctor", "preview")


class _Commands(click.Group):
    """`load` is the default command, and options may stand on either side of a command's name."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, self.command_first(args))

    def command_first(self, args: list[str]) -> list[str]:
        options = [p for command in self.commands.values() for p in command.params if isinstance(p, click.Option)]
        valued = {name for option in options if not option.is_flag for name in option.opts}
        words = (i for i, arg in enumerate(args) if arg[:1] != "-" and not (i and args[i - 1] in valued))
        if (first := next(words, None)) is not None:
            args = [args[first], *args[:first], *args[first + 1 :]]
        elif args and args[0] not in ("-h", "--help", "--version"):
            args = ["load", *args]
        return args

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        options = [*self.commands["load"].params, *self.get_params(ctx)]
        with formatter.section("Options of load, the default command"):
            formatter.write_dl([record for option in options if (record := option.get_help_record(ctx))])


@click.group(
    cls=_Commands,
    commands=[
        load.load,
        rebuild.rebuild,
        extract.extract,
        load.check,
        load.verify,
        infer.infer,
        init.init,
        doctor,
        schema.schema,
        listing.list_tables,
        plan.plan,
        preview.preview,
        plugins.plugins,
        sample.sample,
    ],
    epilog=EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message=f"devdb-loader %(version)s, {lane()} lane")
def app() -> None:
    """Rebuilds a database from .json.zstd files. Each table keeps its old rows or gets all of its new ones."""


for _command in app.commands.values():
    _command.params.append(debug_option())


def has_workers(args: list[str]) -> bool:
    """Whether this command line is likely to start worker processes. If it does so anyway, they are spawned."""
    assert isinstance(app, _Commands)
    words = app.command_first(args)
    return bool(words) and words[0] in _WITH_WORKERS and not {"-h", "--help"} & set(words)


def main() -> None:
    outlive_readers()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    log_to(lambda line: click.echo(line, err=True))
    try:
        code = app.main(prog_name="python -m loader", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        error.show(shown := io.StringIO())  # It repeats a misplaced argument, which may hold a password.
        click.echo(hide_passwords(hide_credentials(shown.getvalue())), err=True, nl=False)
        code = 2
    except click.Abort:
        code = 130
    except Exception as error:
        show_error(explain(error), error)
        code = 2 if isinstance(error, ConfigError) else 1
    sys.exit(code)

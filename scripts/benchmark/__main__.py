"""Times the loader beside other tools, and prints the medians as a Markdown table."""

import argparse
import os
from pathlib import Path

from scripts.benchmark import contenders, flow, growth, inputs, least, masking, reading, shapes, usable

USABLE: dict[str, tuple[type[usable.Server], str]] = {  # the kind of server, and the variable that has its address
    "postgres": (usable.Postgres, "LOADER_TEST_POSTGRES"),
    "sqlserver": (usable.SqlServer, "LOADER_TEST_SQLSERVER"),
}


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the benchmark row; other inputs match in size")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--inputs", nargs="+", choices=inputs.NAMES, default=inputs.NAMES)
    parser.add_argument(
        "--only", nargs="+", choices=contenders.CONTENDERS, help="default: all on row, two on the other inputs"
    )
    parser.add_argument("--against", type=Path, metavar="DIR", help="also time the loader of this built checkout")
    parser.add_argument("--chart", type=Path, help="write the first input's client CPU there as SVG")
    parser.add_argument(
        "--usable",
        nargs="+",
        choices=USABLE,
        help="instead, time rebuild and load until an indexed database is usable, beside each server's own way",
    )
    parser.add_argument(
        "--flow", action="store_true", help="instead, time a flow with a union and a branch, beside SQL"
    )
    parser.add_argument(
        "--reading",
        nargs="+",
        choices=USABLE,
        help="instead, time loading a server's table beside a file of the same rows, and an extract beside pg_dump",
    )
    parser.add_argument(
        "--mask", nargs="*", choices=masking.KINDS, help="instead, time what masks of these kinds add; default: all"
    )
    parser.add_argument(
        "--least", nargs="*", choices=least.TARGETS, help="instead, load under the least memory limit; default: all"
    )
    parser.add_argument("--shapes", action="store_true", help="instead, time nested values, odd dates, CSV and so on")
    parser.add_argument(
        "--growth", action="store_true", help="instead, time jobs at ten times the usual rows, columns and tables"
    )
    options = parser.parse_args()
    if options.growth:
        growth.compare(options.repeats)
        return
    if options.shapes:
        shapes.compare(options.rows, options.repeats)
        return
    if options.least is not None:
        least.compare(options.least or least.TARGETS, options.rows)
        return
    if options.mask is not None:
        masking.compare(options.mask or masking.KINDS, options.rows, options.repeats)
        return
    if options.flow:
        flow.compare(options.rows, options.repeats)
        return
    if options.usable or options.reading:
        chosen = [USABLE[name] for name in options.usable or options.reading]
        if missing := [variable for _, variable in chosen if not os.environ.get(variable)]:
            parser.error(f"set {' and '.join(missing)} to name the server")
        compare = usable.compare if options.usable else reading.compare
        compare([server(os.environ[variable]) for server, variable in chosen], options.rows, options.repeats)
        return
    contenders.compare(options.inputs, options.only, options.rows, options.repeats, options.against, options.chart)


main()

"""Times the loader beside other tools, and prints the medians as a Markdown table."""

import argparse
import os
from pathlib import Path

from scripts.benchmark import contenders, flow, growth, inputs, jobs, least, masking, reading, shapes, usable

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
    other = parser.add_argument_group("other measurements, each in place of the contenders")
    add = other.add_mutually_exclusive_group().add_argument
    add("--shapes", action="store_true", help="nested values, odd dates, CSV and so on, beside the plain file")
    add("--least", nargs="*", choices=least.TARGETS, help="a load under the least memory limit; default: all")
    add("--growth", action="store_true", help="jobs at ten times the usual rows, columns and tables")
    add("--usable", nargs="+", choices=USABLE, help="rebuild and load with indexes, beside each server's own way")
    add("--reading", nargs="+", choices=USABLE, help="a server's table beside a file, and an extract beside pg_dump")
    add("--mask", nargs="*", choices=masking.KINDS, help="what masks of these kinds add; default: all")
    add("--flow", action="store_true", help="a flow with a union and a branch, beside SQL")
    add("--jobs", nargs="+", choices=jobs.JOBS, help="the sample, verify, a subset, a sort, a merge and so on")
    options = parser.parse_args()
    sizes = options.rows, options.repeats
    if options.shapes:
        shapes.compare(*sizes)
    elif options.least is not None:
        least.compare(options.least or least.TARGETS, *sizes)
    elif options.growth:
        growth.compare(options.repeats)
    elif options.usable or options.reading:
        chosen = [USABLE[name] for name in options.usable or options.reading]
        if missing := [variable for _, variable in chosen if not os.environ.get(variable)]:
            parser.error(f"set {' and '.join(missing)} to name the server")
        compare = usable.compare if options.usable else reading.compare
        compare([server(os.environ[variable]) for server, variable in chosen], *sizes)
    elif options.mask is not None:
        masking.compare(options.mask or masking.KINDS, *sizes)
    elif options.flow:
        flow.compare(*sizes)
    elif options.jobs:
        jobs.compare(options.jobs, *sizes)
    else:
        contenders.compare(options.inputs, options.only, *sizes, options.against, options.chart)


main()

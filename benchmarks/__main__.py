"""Run benchmark cases and print their tables. docs/performance.md gives the method."""

import argparse
import importlib
import inspect
import multiprocessing
import pkgutil
import sys
import time

from benchmarks import cases, report
from benchmarks.measuring import Plan


def find_cases():
    """A case is any public generator in benchmarks/cases whose one parameter is the plan.

    It yields report.Rows, and its docstring is its method in docs/performance.md.
    """
    modules = [
        importlib.import_module(found.name) for found in pkgutil.iter_modules(cases.__path__, "benchmarks.cases.")
    ]
    return {
        name.replace("_", "-"): function
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isgeneratorfunction)
        if not name.startswith("_") and list(inspect.signature(function).parameters) in (["plan"], ["_plan"])
    }


CASES = find_cases()
DEFAULT = ["one-row", "transform", "fit"]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "cases", nargs="*", help=f"all, published, or any of: {', '.join(CASES)} (by default {', '.join(DEFAULT)})"
    )
    parser.add_argument("--scale", type=float, default=1, help="a share of the rows and seconds, for a quick trial")
    parser.add_argument("--rounds", type=int, help="this many rounds, in place of each case's own number")
    parser.add_argument("--write", action="store_true", help="put the tables into docs/performance.md")
    options = parser.parse_args()
    groups = {"all": list(CASES), "published": list(filter(report.is_published, CASES))}
    names = [name for asked in options.cases or DEFAULT for name in groups.get(asked, [asked])]
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(CASES)}")
    if options.write and (options.scale != 1 or options.rounds):
        parser.error("the page holds full runs only: leave out --scale and --rounds, or --write")

    print(report.machine(), flush=True)
    failed = []
    for name in names:
        # A process for each case, so that none inherits another's heap or its peak memory.
        process = multiprocessing.get_context("fork").Process(target=run, args=(name, options))
        process.start()
        process.join()
        if process.exitcode:
            failed.append(name)
    if failed:
        sys.exit(f"These cases failed: {', '.join(failed)}")


def run(name, options):
    start = time.monotonic()
    print(f"\n## {name}\n\n{inspect.getdoc(CASES[name])}\n", flush=True)
    rows = list(CASES[name](Plan(options.scale, options.rounds)))
    print(report.table(rows), flush=True)
    print(f"\n({name} took {time.monotonic() - start:.0f} s)", file=sys.stderr)
    if options.write:
        report.write("machine", report.machine())
        report.write_case(name, inspect.getdoc(CASES[name]), [row.cells for row in rows])


main()

"""Prints each chosen benchmark as a Markdown table."""

import sys
from importlib import import_module

import click

from me2vec_pipeline.reporting.tables import as_markdown

BENCHMARKS = {
    "headline": "outcomes",
    "elsewhere": "outcomes",
    "ablation": "outcomes",
    "specialties": "specialties",
    "recommendation": "recommendation",
    "stages": "stages",
    "commands": "commands",
    "scale": "commands",
    "serving": "serving",
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(names: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all of them."""
    for name in names or BENCHMARKS:
        benchmark, rows = getattr(import_module(f"benchmarks.{BENCHMARKS[name]}"), name), []
        for row in benchmark():
            print(*row.values(), sep=" | ", file=sys.stderr, flush=True)
            rows.append(row)
        print(f"\n## {name}\n\n{benchmark.__doc__}\n\n{as_markdown(rows)}", flush=True)


if __name__ == "__main__":
    main()

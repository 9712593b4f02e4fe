"""Prints each chosen benchmark as a Markdown table."""

import subprocess
import sys
from importlib import import_module

import click

from me2vec_pipeline.reporting.tables import as_markdown

_BY_MODULE = {
    "outcomes": ("outcomes", "small_outcomes", "patient_ablation", "lookalikes"),
    "services": ("indications", "icd_transfer", "icd_neighbours", "service_ablation"),
    "specialties": ("specialties", "specialty_calibration", "specialty_audit"),
    "risk": ("risk_outcomes", "risk_counts", "risk_studies", "risk_speed"),
    "recommendation": ("recommendation",),
    "stages": ("stages",),
    "commands": ("commands", "every_command", "full_size", "new_month", "scale", "triple_scale"),
    "serving": ("serving",),
}
BENCHMARKS = {name: module for module, names in _BY_MODULE.items() for name in names}


def _print_table(name: str) -> None:
    benchmark, rows = getattr(import_module(f"benchmarks.{BENCHMARKS[name]}"), name), []
    for row in benchmark():
        print(*row.values(), sep=" | ", file=sys.stderr, flush=True)
        rows.append(row)
    print(f"\n## {name}\n\n{benchmark.__doc__}\n\n{as_markdown(rows)}", flush=True)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(names: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all of them."""
    if len(names) == 1:
        _print_table(*names)
        return
    # A command inherits its parent's peak memory, so each benchmark gets a process of its own.
    for name in names or BENCHMARKS:
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)


if __name__ == "__main__":
    main()

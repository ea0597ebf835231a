"""Measures docferry and its peers against the sandbox. The figures mean something only on a quiet machine."""

import argparse
import json
import os
import platform
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks import chart, table
from benchmarks.run import Run

PARTS = (
    "slots",
    "handover",
    "books",
    "batches",
    "arrivals",
    "eta",
    "shelves",
    "split",
    "submit",
    "backlog",
    "tenants",
    "finding",
    "throughput",
    "large",
    "memory",
    "idle",
    "startup",
    "interfaces",
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ops/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Any of: {', '.join(PARTS)}. The default is all.")
    parser.add_argument("--seed", type=int, default=1, help="Chooses the documents and their conversion times.")
    parser.add_argument("--quick", action="store_true", help="Tiny sizes, which show only that a part works.")
    parser.add_argument("--documents", type=Path, metavar="FOLDER", help="Real PDFs, for `submit` to time as well.")
    parser.add_argument("--json", type=Path, metavar="FILE", help="Merge the results into this file.")
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help="Draw the --json file's slots as an SVG. With no NAME, run nothing."
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in PARTS]:
        parser.error(f"no part is named {unknown[0]!r}. Choose from: {', '.join(PARTS)}")
    if arguments.chart and not arguments.json:
        parser.error("--chart draws from a file of results: name it with --json")
    if arguments.chart and "slots" not in arguments.names and "slots" not in read_results(arguments.json):
        parser.error(f"{arguments.json} has no slots to draw: run that part")
    return arguments


def read_results(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text())) if path.exists() else {}


def run_part(name: str, seed: int, quick: bool, documents: Path | None) -> dict[str, Any]:
    part, began = import_module(f"benchmarks.parts.{name}"), time.monotonic()
    print(f"\n{name}: {str(part.__doc__).splitlines()[0]}", flush=True)
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, Run(Path(folder), seed, quick, documents) as run:
        rows = list(part.measure(run))
    sizes = ", at --quick sizes that the targets aren't meant for" if quick else ""
    print(f"{table.render(rows)}\nSeed {seed}, {time.monotonic() - began:.0f} s{sizes}.", flush=True)
    return {
        "seed": seed,
        "quick": quick,
        "machine": f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}",
        "rows": [asdict(row) | {"met": row.met} for row in rows],
        "raw": run.raw,
    }


def main() -> int:
    """A missed target is a result. Only a part that breaks makes the status 1."""
    arguments, status = parse_arguments(), 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for variable in [name for name in os.environ if name.startswith(("DOCFERRY_", "PDFCRAFT_", "CELERY_"))]:
        del os.environ[variable]
    for name in arguments.names or ([] if arguments.chart else PARTS):
        try:
            result = run_part(name, arguments.seed, arguments.quick, arguments.documents)
        except Exception:
            traceback.print_exc()
            status = 1
            continue
        if arguments.json:
            arguments.json.write_text(json.dumps(read_results(arguments.json) | {name: result}, indent=1) + "\n")
    if arguments.chart and not status:
        arguments.chart.write_text(chart.draw(read_results(arguments.json)["slots"]["raw"]))
    return status


if __name__ == "__main__":
    sys.exit(main())

"""`demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from docferry.cli.common import connected
from docferry.cli.convert import run_convert
from docferry.cli.output import note


def demo(folder: Annotated[Path, Argument(help="Where the samples and results go.")] = Path("docferry-demo")) -> None:
    """Write a few sample PDFs and convert them in the sandbox. Needs no key, and costs nothing."""
    from docferry.files import locations
    from docferry.sandbox.samples import write_samples

    with locations.reaching(str(folder)):
        samples = write_samples(folder / "samples")
    note(f"Converting {len(samples)} sample PDFs from {folder / 'samples'} in the sandbox.")
    with connected(sandbox=True, with_sandbox=True) as client:
        run_convert(client, {"sources": samples, "to": ["markdown", "epub"], "out": folder / "results"}, as_json=False)

"""The manual's code runs, its commands exist, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from docferry.cli import app
from docferry.sandbox.samples import make_pdf
from docferry.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def commands(page):
    lines = re.findall(r"^\$ docferry (.*?)(?: [&#>|].*)?$", "".join(blocks(page, "console")), flags=re.MULTILINE)
    return [shlex.split(line) for line in lines]


@pytest.fixture
def reader(live):
    (live.folder / "scans").mkdir()
    for name in ("scan.pdf", "scans/atlas.pdf"):
        (live.folder / name).write_bytes(make_pdf(name))
    return live


@pytest.mark.parametrize("page", ["docs/python.md", "docs/tenants.md"])
def test_the_python_of_a_page_runs(reader, page):
    program = "\n".join(blocks(ROOT / page, "python"))

    printed = subprocess.check_output([sys.executable, "-c", program], env=reader.environment(), text=True)

    assert printed.startswith(f"succeeded {reader.folder}/books/scan.epub")


def test_the_chain_of_the_readme_runs(reader):
    app = "from celery import Celery; app = Celery(broker='memory://', task_always_eager=True)"
    program = "\n".join([app, *blocks(ROOT / "README.md", "python")])

    printed = subprocess.check_output([sys.executable, "-c", program], env=reader.environment(), text=True)

    assert printed == f"succeeded {reader.folder}/books/scan.epub\n"


def test_the_collection_guide_pays_once_for_each_sample(embedded):
    page = ROOT / "docs" / "guides" / "collection.md"
    (write_samples,) = blocks(page, "sh")
    subprocess.check_call([sys.executable, *shlex.split(write_samples)[1:]], cwd=embedded.folder)

    for arguments in commands(page):
        run = embedded.run(*arguments)
        assert run.returncode == 0, (arguments, run.stdout, run.stderr)

    assert len(list((embedded.folder / "library").glob("*/document.md"))) == 4
    assert embedded.sandbox.stats().charges == 4


def test_the_commands_of_the_first_pages_run(reader):
    for arguments in commands(ROOT / "README.md") + commands(ROOT / "docs" / "commands.md"):
        run = reader.run(*arguments)
        assert run.returncode == 0, (arguments, run.stdout, run.stderr)

    assert {path.name for path in (reader.folder / "library").glob("a*")} == {"atlas", "atlas.de.epub", "atlas.fr.epub"}


def test_every_command_in_the_manual_parses():
    shown = [arguments for page in PAGES for arguments in commands(page)]
    assert len(shown) > 10
    for arguments in shown:
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context(command.name, arguments)


def test_every_setting_is_in_the_manual():
    page = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in Settings.model_fields if name.upper() not in page] == ["sandbox_url"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                path,
                anchor,
            )

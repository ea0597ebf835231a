"""An embedded home and an output folder of each released format carry on, through the command line.

released-1.json is what that release left of `convert in --to markdown --to epub --out out`, and of a submit of
`later/queued.pdf`: the files, and the ledger's keys. The service has dropped every result since.

released-2.json has the store too. With a budget `archive` of 100 pages, that release rehearsed 7 pages, converted 5 to
both outputs, had 5 more fail without a refund, and queued 4.
"""

import base64
import json
import os
import re
import shutil
import zipfile
from pathlib import Path
from string import Template

import pytest

from docferry.ledger import Ledger
from docferry.local.embedded import services
from docferry.model.parameters import Parameters
from docferry.model.text import digest, folded
from docferry.settings import Settings
from tests.ledger.test_stored_format import WRITERS
from tests.support.processes import RedisServer

BOTH = ("--to", "markdown", "--to", "epub", "--out", "out")
NAMES = ("1923/diary", "1923/letter", "atlas", "ledger")


def relocated(text, account):
    """Ids follow from the account and the folder, which are new in each test. These are the release's formulas."""
    for key, (_, value) in json.loads(text)["keys"].items():
        if key.startswith("docferry:job:"):
            job = json.loads(value)
            place = f"{job['out']}/{job['target']}"
            parameters = json.dumps(Parameters(**job["parameters"]).identity(), sort_keys=True)
            text = text.replace(
                job["id"], digest(account, digest(job["sha256"], parameters, place, length=16), length=16)
            )
            text = text.replace(job["place"], digest(folded(place), length=16))
            text = text.replace(job["out_id"], digest(job["out"], length=8))
    return json.loads(text)


@pytest.fixture
def released(embedded, request):
    service = embedded.sandbox.base_url
    account = Settings.load(pdfcraft_base_url=service).account_named().id
    template = Template(Path(__file__).with_name(f"released-{getattr(request, 'param', 1)}.json").read_text())
    text = template.substitute(ROOT=embedded.folder, SERVICE=service, ACCOUNT=account)
    stored = relocated(re.sub(r"KEY-(\w{24})", lambda key: digest(service, key[1], length=32), text), account)
    for name, content in stored["files"].items():
        path = embedded.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_binary = path.suffix in (".pdf", ".epub") or name.startswith("home/")
        path.write_bytes(base64.b64decode(content) if is_binary else content.encode())
    redis = RedisServer(embedded.home / "redis")
    try:
        for key, (kind, value) in stored["keys"].items():
            WRITERS[kind](redis.client, key, value)
    finally:
        redis.terminate()
    return embedded


def convert(stack, *arguments):
    """Each source's outcomes and outputs."""
    rows = stack.report("convert", *arguments)["rows"]
    return {
        (os.path.relpath(row["source"]), row["outcome"], row["output"] and os.path.relpath(row["output"]))
        for row in rows
    }


def already_there(results):
    """`results` has each source's name, with its result's."""
    return {
        (f"in/{source}.pdf", "already_there", f"out/{result}{ending}")
        for source, result in results.items()
        for ending in ("/document.md", ".epub")
    }


def edit_results(name):
    Path(f"out/{name}/document.md").write_text("Corrected.")
    with zipfile.ZipFile(f"out/{name}.epub", "a") as book:
        book.writestr("notes.txt", "Corrected.")


def results():
    files = (path for path in Path("out").rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if ".docferry" not in str(path)}


def test_a_rerun_finds_every_result_and_only_the_queued_job_is_paid_for(released):
    (queued,) = (job["id"] for job in released.report("jobs") if job["status"] == "queued")

    assert convert(released, "in", *BOTH) == already_there({name: name for name in NAMES})
    assert released.charges == 0
    assert convert(released, "later", "--to", "markdown", "--out", "out") == {
        ("later/queued.pdf", "delivered", "out/queued/document.md")
    }

    assert released.charges == 1
    with services(Settings.load(pdfcraft_base_url=released.sandbox.base_url)) as settings:
        ledger = Ledger(settings)
        assert ledger.reports.jobs([queued])[0].status == "succeeded"
        assert len(list(ledger.spending.payments())) == 2 * len(NAMES) + 1


@pytest.mark.parametrize("home", ["kept", "deleted"])
def test_what_was_tidied_before_the_upgrade_is_already_there(released, home):
    if home == "deleted":
        shutil.rmtree(released.home)
    os.rename("in/atlas.pdf", "in/maps.pdf")
    for top in ("in", "out"):
        os.rename(f"{top}/1923", f"{top}/1920s")
    edit_results("1920s/diary")
    os.renames("out/ledger", "out/accounts/ledger")
    before = results()

    assert convert(released, "in", *BOTH) == {
        *already_there({"maps": "atlas", "1920s/diary": "1920s/diary", "1920s/letter": "1920s/letter"}),
        ("in/ledger.pdf", "already_there", "out/accounts/ledger/document.md"),
        ("in/ledger.pdf", "already_there", "out/ledger.epub"),
    }
    assert results() == before
    assert released.charges == 0


def test_a_book_that_was_moved_before_the_upgrade_is_already_there(released):
    os.renames("out/ledger.epub", "out/accounts/ledger.epub")

    assert convert(released, "in/ledger.pdf", "--to", "epub", "--out", "out") == {
        ("in/ledger.pdf", "already_there", "out/accounts/ledger.epub")
    }
    assert released.charges == 0


def test_after_any_submit_to_the_folder_a_book_is_known_under_a_new_name(released):
    assert released.run("submit", "later", "--to", "markdown", "--out", "out").returncode == 0
    shutil.rmtree(released.home)
    os.rename("in/atlas.pdf", "in/maps.pdf")
    os.renames("out/atlas.epub", "out/shelf/The World.epub")

    assert convert(released, "in/maps.pdf", "--to", "epub", "--out", "out") == {
        ("in/maps.pdf", "already_there", "out/shelf/The World.epub")
    }
    assert released.charges == 0


@pytest.mark.parametrize("released", [2], indirect=True)
def test_format_2_carries_on_with_its_store_and_its_budget(released):
    def budget(*flags):
        (shown,) = released.report("budget", "show", *flags)
        return shown["held"], shown["spent"]

    assert (budget(), budget("--sandbox")) == ((4, 15), (0, 7))
    assert convert(released, "in", *BOTH) == already_there({name: name for name in ("1923/diary", "atlas")})
    shutil.rmtree("out/atlas")
    assert {outcome for _, outcome, _ in convert(released, "in", *BOTH[:-1], "elsewhere")} == {"delivered"}
    assert released.charges == 0

    assert convert(released, "later", "--to", "markdown", "--out", "out") == {
        ("later/queued.pdf", "delivered", "out/queued/document.md")
    }
    assert (budget(), released.charges) == ((0, 19), 1)


@pytest.mark.parametrize("released", [1, 2], indirect=True)
def test_an_older_folder_is_found_from_above_and_from_below(released):
    shutil.rmtree(released.home)
    os.renames("out", "library/out")
    os.rename("in/1923/diary.pdf", "in/1923/journal.pdf")
    for out in ("library/out/1923", "library"):
        rows = convert(released, "in/1923/journal.pdf", *BOTH[:-1], out)
        assert {row[1:] for row in rows} == {
            ("already_there", f"library/out/1923/diary{ending}") for ending in ("/document.md", ".epub")
        }
    assert released.charges == 0

"""A range of pages, and a book in parts, from the source to the result."""

import io
import re
import zipfile

import httpx
import pikepdf
import pytest

from docferry import read_list
from docferry.errors import InvalidDocument, InvalidRequest
from docferry.files.intake.pdf import read_pdf_outline
from docferry.files.parts import markdown, pdfs
from docferry.files.parts.cuts import Split
from docferry.model.page_ranges import resolve
from docferry.sandbox.documents.pdf import write_pdf
from docferry.sandbox.samples import make_epub
from tests.support.prose import prose
from tests.support.stack import address_of, delivered, failed
from tests.support.waiting import PATIENCE, until


def book(count):
    write_pdf(file := io.BytesIO(), [f"Page {n}. {text}" for n, text in enumerate(prose(count), 1)])
    return file.getvalue()


def pages_in(text):
    return [int(number) for number in re.findall(r"Page (\d+)\.", text)]


@pytest.fixture
def source(stack):
    stack.sandbox.configure(convert=True, fake_translation=True)
    (path := stack.document()).write_bytes(book(60))
    return path


@pytest.mark.parametrize(
    ("typed", "spelled"),
    [("5", "5"), ("1-3,9", "1-3,9"), (" 9, 3 ;1 \u2013 2,2", "1-3,9"), ("58-", "58-60"), ("-2", "1-2"), ("1-", None)],
)
def test_a_range_has_one_spelling(typed, spelled):
    assert resolve(typed, 60, "a.pdf") == spelled


@pytest.mark.parametrize(
    "typed", ["", ",", "9-3", "0", "0-2", "61", "61-", "5-61", "-", "1 2", "20-Jan", "1.5", "1-2-3"]
)
def test_a_bad_range_is_refused_with_the_count_of_pages(typed):
    with pytest.raises(InvalidRequest, match=r"^a\.pdf has 60 pages, and "):
        resolve(typed, 60, "a.pdf")


def test_a_range_is_converted_paid_for_and_named_by_itself(live, source):
    live.client.set_budget("trial", 4)
    assert live.report("convert", "in", "--to=markdown", "--out=out", "--pages=1-3,9", "--dry-run")["pages"] == 4

    job = delivered(live.submit(source, pages="9,1-3", budget="trial"))
    again = live.run("convert", "in", "--to=markdown", "--out=out", "--pages=1,2,3,9")

    assert (pages_in(job.read_text()), job.output.parent.name, job.warnings) == ([1, 2, 3, 9], "book.pages-1-3,9", [])
    assert (again.returncode, "already there" in again.stdout, live.run("check", "out", "in").returncode) == (
        0,
        True,
        0,
    )
    assert (job.pages, live.client.usage()[0]["charged_pages"], live.sandbox.stats().pages_charged) == (4, 4, 4)
    assert delivered(live.submit(source, pages="1-")).id == live.submit(source).id


def test_a_list_has_a_range_for_each_row_and_a_count_is_not_taken_for_one(stack, source):
    (stack.folder / "list.csv").write_text('source,Pages\nin/book.pdf,"1-3,9"\nin/book.pdf,5\nin/book.pdf,60\n')

    plan = stack.client.plan(read_list(stack.folder / "list.csv"), to="markdown", out=stack.out)

    assert [(row.action, row.pages) for row in plan.rows[:2]] == [("convert", 4), ("convert", 1)]
    assert plan.rows[2].reason.startswith("Row 4: pages says 60, which may only be a count.")


def test_a_range_and_a_split_are_asked_for_over_http(live, source):
    with httpx.Client(base_url=address_of(live.start("serve", "--port", "0")), trust_env=False) as api:

        def submit(**form):
            return api.post("/v1/jobs", files={"file": source.read_bytes()}, data={"to": "markdown", **form}).json()

        job = api.get(f"/v1/jobs/{submit(pages='11-', split='true')['id']}?wait=60", timeout=2 * PATIENCE).json()
        assert (job["status"], job["charged_pages"], len(job["parts"])) == ("succeeded", 50, 3)
        assert [submit(pages=pages)["error"]["field"] for pages in ("", "61")] == ["pages", "pages"]


def test_what_a_range_lacks_is_named_by_the_sources_pages(live, source):
    live.sandbox.configure(spoil="hole")
    assert "lacks the text of pages 47-50" in delivered(live.submit(source, pages="41-52")).incomplete.message


def test_what_cannot_be_cut_or_joined_is_refused_before_anything_is_recorded(stack, source):
    with pytest.raises(InvalidRequest, match="leave pages out for an EPUB"):
        stack.client.submit(make_epub("Text"), to="epub", translate="de", pages="1")
    with pytest.raises(InvalidRequest, match="not into an EPUB"):
        stack.submit(source, to="epub", split=True)
    with pytest.raises(InvalidRequest, match="60 pages, and the range is empty"):
        stack.submit(source, pages="")
    assert stack.client.jobs() == []


def test_a_split_book_is_delivered_whole_and_is_not_bought_again(live, source):
    run = live.run("convert", "in", "--to=markdown", "--out=out", "--split")
    (job,) = live.client.jobs()

    assert (run.returncode, "Charged: 60 pages." in run.stdout, job.warnings) == (0, True, [])
    assert (pages_in(job.read_text()), len(list(live.out.glob(".docferry/*.json")))) == (list(range(1, 61)), 1)
    assert [part["range"] for part in live.report("show", job.id)["parts"]] == ["1-20", "21-40", "41-60"]
    live.empty_the_store()
    live.redis.client.flushall()
    assert delivered(live.submit(source, out=live.folder / "other")).read_text() == job.output.read_text()
    assert (live.charges, live.sandbox.stats().pages_charged) == (3, 60)


def test_a_translated_pdf_is_joined_and_a_short_one_is_not_split(live, source):
    job = delivered(live.client.submit(source.read_bytes(), to="pdf", translate="de", split=True, pages="6-"))
    short = delivered(live.submit(source, split=True, pages="1-44"))

    with job.open() as file, pikepdf.open(file) as joined:
        assert (len(joined.pages), [part.range for part in job.parts]) == (55, ["6-23", "24-41", "42-60"])
    assert short.parts == []


def test_a_redo_buys_every_part_again(live, source):
    live.sandbox.configure(spoil="placeholder")
    job = delivered(live.submit(source, split=True))
    assert "couldn't read pages 11, 31, 51" in job.incomplete.message
    live.sandbox.configure(spoil=None)

    assert (delivered(job.retry(redo=True, pay=True)).incomplete, live.charges) == (None, 6)


def test_a_part_that_comes_back_damaged_is_kept_and_is_the_only_one_bought_again(live, source):
    live.sandbox.set_result(b"PK\x03\x04 and no more", match="pages 21-40")
    job = failed(live.submit(source, split=True), "result_unusable")
    assert len(list(live.out.glob("*.rejected.zip"))) == 1
    live.sandbox.clear_faults()

    assert (pages_in(delivered(job.retry(pay=True)).read_text()), live.charges) == (list(range(1, 61)), 4)


def test_two_ledgers_pay_once_for_a_book_that_only_one_of_them_splits(live, source):
    live.sandbox.configure(hold=True)
    first = live.submit(source, split=True)
    until(lambda: live.charges == 3)
    live.add_worker(DOCFERRY_PREFIX="other")
    second = live.new_client(DOCFERRY_PREFIX="other").submit(source, to="markdown", out=live.out)
    until(lambda: second.reload().parts, PATIENCE)
    live.sandbox.configure(hold=False)

    assert (delivered(first).output, live.charges) == (delivered(second).output, 3)


def test_progress_is_what_the_service_reports(live, source):
    live.sandbox.configure(base_seconds=30)
    job = live.submit(source)
    assert job.progress is None

    progress = until(lambda: job.reload().progress)

    assert (job.status, progress.pages, 0 < progress.pages_done < 60) == ("running", 60, True)
    assert live.sandbox.stats().requests["observation"] == 1
    live.sandbox.finish()
    assert delivered(job).to_dict()["progress"] == {"pages_done": 60, "pages": 60}


def test_cuts_move_to_chapters_that_are_near_and_else_to_sections():
    with pikepdf.open(io.BytesIO(book(150))) as pdf:
        with pdf.open_outline() as outline:
            outline.root.extend(pikepdf.OutlineItem("Chapter", index) for index in (0, 46, 80))
            outline.root[0].children.append(pikepdf.OutlineItem("Section", 49))
            outline.root[2].children.append(pikepdf.OutlineItem("Section", 103))
        pdf.save(file := io.BytesIO())

    assert Split.plan(1, range(1, 151), read_pdf_outline(file)).cuts == [46, 103]
    assert Split.plan(1, range(1, 151), []).cuts == [50, 100]


def test_a_cut_has_only_its_own_images_and_is_the_same_each_time():
    """Office programs list every image of a document in one table, which all pages share."""
    with pikepdf.new() as pdf:
        shared = pdf.make_indirect(pikepdf.Dictionary(XObject=pikepdf.Dictionary()))
        for number, text in enumerate(prose(30)):
            image = {"Width": len(text), "Height": 20, "BitsPerComponent": 8, "ColorSpace": pikepdf.Name.DeviceGray}
            shared.XObject[f"/I{number}"] = pdf.make_stream(text.encode() * 20, Subtype=pikepdf.Name.Image, **image)
            page = pdf.add_blank_page()
            page.Resources, page.Contents = shared, pdf.make_stream(b"/I%d Do" % number)
        pdf.save(file := io.BytesIO())

    def cut():
        with pdfs.cut([b"junk " * 400 + file.getvalue()], "11-20", "a.pdf") as part:
            part.seek(0)
            return part.read()

    assert len(cut()) < 1.1 * len(file.getvalue()) / 3
    assert cut() == cut()


def test_a_pdf_that_cannot_be_cut_is_refused():
    with pytest.raises(InvalidDocument, match=r"a\.pdf can't be cut"), pdfs.cut([book(2)], "3", "a.pdf"):
        pass


def test_joined_markdown_keeps_its_images_and_footnotes_apart():
    def part(text, **assets):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            archive.writestr("document.md", text)
            for name, content in assets.items():
                archive.writestr(f"assets/{name}.png", content)
        return file

    text = '{0}[^1] `[^1]` ![](assets/a.png) <img src="assets/logo.png">\n\n---\n\n## References\n\n[^1]:  On {0}.'
    parts = [part(text.format(word), a=word, logo="same") for word in ("One", "Two")]

    markdown.join(parts, [0, 20], joined := io.BytesIO())

    with zipfile.ZipFile(joined) as archive:
        assert {name: archive.read(name).decode() for name in archive.namelist()} == {
            "assets/a.png": "One",
            "assets/a-2.png": "Two",
            "assets/logo.png": "same",
            "document.md": 'One[^1] `[^1]` ![](assets/a.png) <img src="assets/logo.png">\n\n'
            'Two[^2] `[^1]` ![](assets/a-2.png) <img src="assets/logo.png">\n\n'
            "---\n\n## References\n\n[^1]:  On One.\n\n[^2]:  On Two.\n",
        }

"""Rows, names, `exclude`, `limit` and `approve`."""

import os

import pytest

from docferry import DocferryError, read_list
from docferry.sandbox.samples import make_pdf
from tests.support.stack import all_delivered


def targets(stack, sources, **options):
    plan = stack.client.plan(sources, **{"to": "epub", "out": "out"} | options)
    return {os.path.relpath(row.source): os.path.relpath(row.output, "out") for row in plan.rows}


def test_rows_have_options_of_their_own_and_a_bad_one_stops_no_other(stack):
    for name in ("a.pdf", "b.pdf", "shelf/c.pdf"):
        stack.document(name)
    rows = [
        {"source": "in/a.pdf", "name": "AC/DC", "priority": "high", "tenant": "music"},
        {"source": "in/b.pdf", "to": "mobi"},
        {"source": "in/gone.pdf"},
        {"source": "in/shelf", "to": ["epub", "pdf"], "translate": "de"},
        {"source": "in/a.pdf", "to": "epub"},
        {"source": "in/a.pdf", "to": "epub"},
        {"source": "in/b.pdf", "langauge": "de"},
        {"source": "in/shelf", "name": "Shelf"},
        {"source": "in/b.pdf", "priority": "urgent"},
    ]

    batch = stack.submit_many(rows, tenant="house")

    assert [(job.record.target, job.priority, job.record.tenant) for job in batch.jobs] == [
        ("AC_DC", "high", "music"),
        ("a.epub", "normal", "house"),
        ("c.de.epub", "normal", "house"),
        ("c.de.pdf", "normal", "house"),
    ]
    assert sorted(row.error.message[:6] for row in batch.summary.missing) == [f"Row {n}:" for n in (2, 3, 7, 8, 9)]


def test_a_list_buys_what_its_columns_say_and_a_no_is_not_taken_for_norwegian(stack):
    stack.documents(7)
    for budget in ("call", "row"):
        stack.client.set_budget(budget, 10)
    cells = ["NO;;;;", "no;;;;", ";;;maybe;", "Norwegian;bilingual;Be brief;;row", "None;;;Yes;", ";;;no;", ";;;;typo"]
    lines = (f"in/doc-{number:04}.pdf;{each}" for number, each in enumerate(cells))
    (stack.folder / "list.csv").write_text("\n".join(["Source;Translate;Rendering;Prompt;Footnotes;Budget", *lines]))

    batch = stack.submit_many(read_list("list.csv"), to="epub", translate="de", footnotes=True, budget="call")

    own = {"translate": "no", "rendering": "bilingual", "prompt": "Be brief"}
    assert [(job.parameters, job.budget) for job in batch.jobs] == [
        ({"to": "epub", "footnotes": True} | own, "row"),
        ({"to": "epub", "footnotes": True, "rendering": "source"}, "call"),
        ({"to": "epub", "translate": "de", "rendering": "replace"}, "call"),
    ]
    refusals = [row.error for row in batch.summary.missing]
    assert ["none for no translation, or Norwegian" in each.message for each in refusals] == [True, True, False, False]
    assert ("yes or no" in refusals[2].message, refusals[3].code) == (True, "unknown_budget")


def test_a_name_counts_in_place_of_the_files_own(stack):
    first, _ = stack.document("one/scan.pdf"), stack.document("two/scan.pdf")
    job = stack.submit(first, name="Tides.pdf", to="epub")
    assert (job.record.target, job.source) == ("Tides.epub", str(first))

    apart = targets(stack, [{"source": "in/one/scan.pdf", "name": "Atlas"}, "in/two/scan.pdf"])
    alike = targets(stack, [{"source": f"in/{each}/scan.pdf", "name": "Atlas"} for each in ("one", "two")])
    assert list(apart.values()) == ["Atlas.epub", "scan.epub"]
    assert len(set(alike.values()) - {"Atlas.epub"}) == 2


def test_exclude_and_limit_keep_each_result_where_the_full_run_puts_it(stack):
    for name in ("a/report.pdf", "b/report.pdf", "b/Drafts/x.pdf", "b/1923/y-old.pdf", "b/1923/z.pdf"):
        stack.document(name)
    sources = ["in/a", "in/b"]
    full = targets(stack, sources)
    assert full["in/a/report.pdf"].startswith("report-")

    def only(*names):
        return {f"in/{name}": full[f"in/{name}"] for name in names}

    assert targets(stack, sources, limit=1) == only("a/report.pdf")
    assert targets(stack, sources, exclude="b") == only("a/report.pdf")
    assert targets(stack, sources, exclude=["drafts/", "*-old.pdf", "in/a/*"]) == only("b/report.pdf", "b/1923/z.pdf")
    assert targets(stack, sources, exclude="in") == full


def test_a_limit_moves_on_past_what_is_done_or_refused(live):
    live.documents(5)
    (live.folder / "in" / "broken.pdf").write_text("<html>")
    for expected in ({"delivered": 4}, {"already_there": 4, "delivered": 4}):
        summary = live.submit_many("in", to=["markdown", "epub"], limit=2).wait(60).summary
        assert summary.counts == expected | {"refused": 2}
        assert summary.pages_charged == 4
    assert (summary.passed_over, live.charges) == ({"beyond the limit": 1}, 8)


def test_what_is_declined_leaves_nothing_and_what_is_approved_is_what_was_shown(live):
    live.document(pages=3)
    with pytest.raises(DocferryError, match="Nothing was submitted"):
        live.submit_many(["in", ("up.pdf", make_pdf("up"))], approve=lambda plan: plan.pages != 4)
    assert (live.client.jobs(), list(live.home.glob("store/sources/*")), live.out.exists()) == ([], [], False)

    batch = all_delivered(live.submit_many("in", approve=lambda plan: bool(live.document("late.pdf"))))
    assert (batch.total, batch.summary.pages_charged) == (1, 3)

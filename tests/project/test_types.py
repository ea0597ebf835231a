"""What a type checker makes of an application's code."""

import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

import docferry
from docferry.model import public, reports
from docferry.model.parameters import Parameters
from docferry.web import events

PROGRAM = """
from pathlib import Path
from typing import assert_type

import docferry
from docferry.canvas import convert

client = docferry.Client()
job = client.submit("a.pdf", to="epub")
assert_type(job.to_dict()["pages"], int)
assert_type(client.usage()[0]["billable_pages"], int)
assert_type(client.payments()[0]["tenant"], str | None)
assert_type(convert(Path("a.pdf"), to="epub")["output"], str | None)
convert.s(docferry.Url("https://example.org/a.pdf"), to="markdown", errors="return", tenant="ada")


def receive(event: docferry.Event) -> None:
    if event["type"] == "job.failed":
        assert_type(event["data"]["error"], docferry.ErrorDict | None)


docferry.Cleint()  # wrong
client.submit("a.pdf", to="docx")  # wrong
client.submit_many(["a.pdf"], to=["epub", "docx"])  # wrong
job.to_dict()["pagse"]  # wrong
convert.delay("a.pdf", to="docx")  # wrong
convert.s(to="epub", budgit="march")  # wrong
convert.si("a.pdf", to="epub", errors="ignore")  # wrong
"""


def test_mypy_knows_the_public_types_and_finds_the_usual_mistakes(tmp_path):
    (tmp_path / "application.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports", "silent", tmp_path / "application.py"]

    # From the project's folder, whose cache it shares.
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    wrong = {str(number) for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(re.findall(r"application.py:(\d+): error", run.stdout)) == wrong, run.stdout + run.stderr


@pytest.mark.parametrize(
    ("typed", "report"),
    [
        (docferry.JobDict, reports.JobReport),
        (docferry.BatchDict, reports.BatchReport),
        (docferry.ErrorDict, reports.Error),
        (docferry.UsageDict, reports.UsageReport),
        (docferry.PaymentDict, reports.PaymentReport),
        (docferry.JobEvent, events.JobEvent),
        (docferry.BatchEvent, events.BatchEvent),
    ],
)
def test_a_public_type_has_the_fields_of_its_report(typed, report):
    assert typed.__annotations__.keys() == report.model_fields.keys()


def test_the_names_in_the_public_types_are_the_real_ones():
    assert get_args(public.StatusName.__value__) == tuple(docferry.Status)
    assert {Parameters.parse(to, "de").to for to in get_args(docferry.To.__value__)} == {"markdown", "epub", "pdf"}

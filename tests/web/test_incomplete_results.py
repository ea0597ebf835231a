"""Each kind of incomplete result is caught through each interface."""

import io

import pytest

from docferry.sandbox.documents.pdf import write_pdf
from tests.support.prose import prose
from tests.support.stack import delivered
from tests.support.waiting import until
from tests.web.calls import ok, refused

FAULTS = {
    "empty": "it has no text",
    "stops_early": "it lacks the text of pages 7-12",
    "hole": "it lacks the text of pages 7-10",
    "placeholder": "the service couldn't read page",
    "missing_image": "it lacks 1 image",
    "untranslated": "was not translated to de",
}


def book(name):
    write_pdf(file := io.BytesIO(), prose(12, seed=name))
    return file.getvalue()


@pytest.fixture
def api(stack, serve):
    stack.sandbox.configure(convert=True, fake_translation=True)
    stack.add_worker()
    return serve()


def test_every_kind_is_caught_through_python_the_command_line_and_http(stack, api, receiver):
    for kind, words in FAULTS.items():
        stack.sandbox.configure(spoil=kind)
        options = {"translate": "de"} if kind == "untranslated" else {}
        (path := stack.document(f"{kind}.pdf")).write_bytes(book(f"command {kind}"))

        in_python = delivered(stack.client.submit(book(f"python {kind}"), to="epub", **options))
        over_http = api.ended(ok(api.submit(content=book(f"http {kind}"), webhook=receiver.url, **options), 201))
        command = stack.run("convert", path, "--to=markdown", "--out=out", *(f"--{k}={v}" for k, v in options.items()))

        assert words in in_python.incomplete.message
        assert [(each["code"], words in each["message"]) for each in over_http["warnings"]] == [
            ("result_incomplete", True)
        ]
        assert (command.returncode, words in command.stdout) == (1, True)
    until(lambda: len(receiver.events) == len(FAULTS))
    assert {event["data"]["warnings"][0]["code"] for _, event in receiver.events} == {"result_incomplete"}


def test_a_flagged_job_is_listed_and_bought_again_once_over_http(stack, api):
    api.ended(ok(api.submit(content=book("whole")), 201))
    stack.sandbox.configure(spoil="hole")
    job = api.ended(ok(api.submit(content=book("holed")), 201))
    stack.sandbox.configure(spoil=None)
    retry = f"/v1/jobs/{job['id']}/retry"

    assert [each["id"] for each in ok(api.get("/v1/jobs?warning=result_incomplete"))["items"]] == [job["id"]]
    assert "12 pages" in refused(api.post(f"{retry}?redo=true"), 402, "payment_required", "pay")
    assert api.post(f"{retry}?redo=true&pay=true").is_success
    assert api.ended(job)["status"] == "succeeded"
    assert not api.post(f"{retry}?redo=true&pay=true").is_success
    assert (ok(api.get("/v1/jobs?warning=result_incomplete"))["items"], stack.charges) == ([], 3)

"""Each interface puts the same error into its own words."""

from docferry.errors import DocferryError
from docferry.model.problems import revive
from docferry.model.wording import RemoteWording

REMOTE = RemoteWording()


def test_a_remote_caller_gets_every_file_by_its_name_and_the_rest_of_the_sentence():
    facts = {"path": "/out/my books/book.zip", "new_path": "/out/my books/book-1234.zip"}
    error = DocferryError("$path was taken meanwhile, so the result is at $new_path.", facts=facts)
    again = revive(error.to_stored())
    assert (
        again.message == "/out/my books/book.zip was taken meanwhile, so the result is at /out/my books/book-1234.zip."
    )
    assert REMOTE.say(again) == "book.zip was taken meanwhile, so the result is at book-1234.zip."


def test_a_remedy_is_a_command_or_a_request():
    error = revive({"code": "payment_required", "facts": {"job": "j1", "name": "a.pdf", "pages": 1}})
    assert error.message == "A retry of a.pdf would pay for 1 page. To go ahead: docferry retry j1 --pay"
    assert REMOTE.say(error).endswith("To go ahead: POST /v1/jobs/j1/retry?pay=true")


def test_what_users_and_the_service_wrote_stays_text():
    named = revive({"code": "payment_required", "facts": {"job": "j1", "name": "$job $$ ${remedy}", "pages": 2}})
    assert named.message.startswith("A retry of $job $$ ${remedy} would pay for 2 pages.")
    said = DocferryError("It costs $$5. See $remedy, or docferry retry j1.")
    assert REMOTE.say(said.within("Earlier: $cause.", job="j1")) == f"Earlier: {said.message}"

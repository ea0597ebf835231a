import pytest

from docferry.errors import InvalidRequest
from docferry.model.parameters import Parameters


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ({"to": " Markdown "}, Parameters("markdown")),
        ({"to": "md", "translate": "", "prompt": " \n", "footnotes": None, "email": ""}, Parameters("markdown")),
        ({"to": "EPUB", "translate": "DE"}, Parameters("epub", "de", "replace")),
        ({"to": "pdf", "translate": "zh-cn"}, Parameters("pdf", "zh-CN", "replace")),
        (
            {"to": "epub", "translate": "zh_CN", "rendering": "bilingual_inline"},
            Parameters("epub", "zh-CN", "bilingual-inline"),
        ),
        (
            {"to": "md", "email": " a@example.org\n", "email_language": "de"},
            Parameters("markdown", email="a@example.org", email_language="de-DE"),
        ),
    ],
)
def test_typed_values_are_normalised(typed, meant):
    assert Parameters.parse(**typed) == meant


@pytest.mark.parametrize(
    ("typed", "field", "fix"),
    [
        ({"to": "docx"}, "to", "markdown, epub, pdf"),
        ({"to": " "}, "to", "markdown, epub or pdf"),
        ({"to": ["epub"]}, "to", "must be text"),
        ({"translate": "German"}, "translate", "ar, da, de"),
        ({"translate": False}, "translate", "must be text"),
        ({"to": "pdf"}, "translate", "set translate"),
        ({"to": "pdf", "translate": "de", "rendering": "bilingual"}, "rendering", "use replace"),
        ({"rendering": "replace"}, "rendering", "set translate"),
        ({"translate": "de", "rendering": "source"}, "rendering", "use replace"),
        ({"prompt": "formal"}, "prompt", "set translate"),
        ({"translate": "de", "prompt": "caf\udce9"}, "prompt", "UTF-8"),
        ({"footnotes": "false"}, "footnotes", "true or false"),
        ({"email": "a@example.org, b@example.org"}, "email", "one address"),
        ({"email_language": "en"}, "email_language", "set email"),
        ({"email": "a@example.org", "email_language": "nl"}, "email_language", "zh-Hant"),
    ],
)
def test_impossible_parameters_name_their_fix(typed, field, fix):
    with pytest.raises(InvalidRequest, match=fix) as caught:
        Parameters.parse(**{"to": "epub"} | typed)
    assert caught.value.field == field


@pytest.mark.parametrize(
    ("parameters", "field"),
    [
        (Parameters.parse("md", "de"), "to"),
        (Parameters.parse("epub"), "translate"),
        (Parameters.parse("epub", "de", footnotes=True), "footnotes"),
    ],
)
def test_epub_input_has_rules_of_its_own(parameters, field):
    parameters.check_input("pdf")
    with pytest.raises(InvalidRequest) as caught:
        parameters.check_input("epub")
    assert caught.value.field == field


def test_identity_leaves_out_email_and_dicts_leave_out_the_unset():
    parameters = Parameters.parse("epub", "de", footnotes=True, email="a@example.org")
    assert parameters.identity() == {"to": "epub", "translate": "de", "rendering": "replace", "footnotes": True}
    assert parameters.to_dict() == parameters.identity() | {"email": "a@example.org"}
    assert Parameters(**parameters.to_dict()) == parameters

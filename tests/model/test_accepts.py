"""A provider's declaration of what it takes."""

import pytest

from docferry.errors import InvalidRequest
from docferry.model.accepts import BUILT_IN, Accepts
from docferry.model.parameters import Parameters
from docferry.providers import PROVIDERS

SCANS = Accepts({"pdf": 100}, to=["markdown"], options=["translate"])


@pytest.mark.parametrize(
    ("kind", "size", "parameters", "field", "words"),
    [
        ("json", 1, Parameters("json"), "account", "documents, not tasks"),
        ("epub", 1, Parameters.parse("markdown"), "account", "no EPUB documents"),
        ("pdf", 101, Parameters.parse("markdown"), "source", "at most 100 bytes"),
        ("pdf", 1, Parameters.parse("epub"), "to", "only to: markdown"),
        ("pdf", 1, Parameters.parse("markdown", footnotes=True), "footnotes", "doesn't take footnotes"),
        ("pdf", 1, Parameters.parse("markdown", "de", "bilingual"), "rendering", "doesn't take rendering"),
    ],
)
def test_what_is_not_declared_is_refused_by_name(kind, size, parameters, field, words):
    with pytest.raises(InvalidRequest, match=words) as raised:
        SCANS.check("scans", kind, size, parameters)

    assert raised.value.field == field


def test_what_is_declared_passes_up_to_its_limit():
    assert SCANS.check("scans", "pdf", 100, Parameters.parse("markdown", "de")) is None


def test_submits_and_workers_see_the_same_declarations():
    assert {name: provider.accepts for name, provider in PROVIDERS.items()} == BUILT_IN

"""A worker that can't start says why, even where its log goes to a file."""

import pytest

BREAKS = "raise RuntimeError('the licence file is missing')"


@pytest.mark.parametrize(
    ("provider", "cause"),
    [("misspelt", "provider must be pdfcraft"), ("breaks:Provider", "RuntimeError: the licence file is missing")],
)
def test_convert_prints_the_cause(embedded, provider, cause):
    (embedded.folder / "breaks.py").write_text(BREAKS)
    account = {"PROVIDER": provider, "API_KEY": "any", "BASE_URL": embedded.sandbox.base_url}
    embedded.env |= {f"DOCFERRY_ACCOUNTS__OWN__{name}": value for name, value in account.items()}
    path = embedded.environment().get("PYTHONPATH", "")

    arguments = ("convert", embedded.document(), "--to", "markdown", "--out", "out")
    result = embedded.run(*arguments, PYTHONPATH=f"{path}:{embedded.folder}")

    assert (result.returncode, result.stderr.count(cause)) == (2, 1), result.stderr
    assert "convert.log" not in result.stderr
    assert "Traceback" not in result.stderr

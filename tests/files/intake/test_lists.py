"""Lists of sources, as spreadsheets save them."""

from dataclasses import replace

import pytest

from docferry import InvalidRequest, read_list
from docferry.client.submit.submission import Options
from docferry.files.intake.lists import COLUMNS, ListRow

CLEAN = 'source,to,translate,name\nscans/café.pdf,epub,de,"Œuvres, été"\ns3://shelf/b.pdf,,,\n'
SEMICOLONS = "source;to;translate;name\nscans/café.pdf;epub;de;Œuvres, été\ns3://shelf/b.pdf\n"
SAVED = {
    "clean": CLEAN.encode(),
    "mark": CLEAN.encode("utf-8-sig"),
    "windows": SEMICOLONS.replace("\n", "\r\n").replace("scans/", "scans\\").encode("cp1252"),
    "unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "title": f"Books, by source, 1923;;;\n;;;\n{SEMICOLONS};;;\n\n".encode(),
    "capitals": CLEAN.replace("source,to,", " Source , TO,").encode(),
    "own columns": SEMICOLONS.replace("name\n", "name;Author, first;Translator\n").encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "lists").mkdir(exist_ok=True)
        (tmp_path / "lists" / "list.csv").write_bytes(content)
        return read_list("lists/list.csv")

    return save


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_rows(saved, tmp_path, form):
    assert [replace(row, number=None) for row in saved(SAVED[form])] == [
        ListRow(f"{tmp_path}/lists/scans/café.pdf", ["epub"], ["de"], "Œuvres, été"),
        ListRow("s3://shelf/b.pdf"),
    ]


def test_a_single_column_keeps_its_commas(saved, tmp_path):
    rows = saved(b'source\nSmith, J.pdf\n"Jones, K.pdf"\n')
    assert [row.source for row in rows] == [f"{tmp_path}/lists/Smith, J.pdf", f"{tmp_path}/lists/Jones, K.pdf"]


def test_bad_rows_have_the_spreadsheets_numbers(saved):
    rows = saved(b'Title\nsource,to\n\n,epub\nSmith, J.pdf,epub\nfine.pdf,epub\n"open.pdf,epub\nlost.pdf,epub\n')
    faults = {row.number: row.fault and row.fault[:16] for row in rows}
    assert faults == {4: "It has no source", 5: "It has more cell", 6: None, 7: "Its source runs "}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no column named source"),
        (b"PK\x03\x04\x81\x00\xff", "save it as CSV"),
        (b"source,to\n", "no rows"),
        (b"source,Translation\na.pdf,de\n", "looks like 'translate'"),
        (b"source,to,To\na.pdf,epub,pdf\n", "two columns named to"),
        (b"source,Footnote\na.pdf,yes\n", "looks like 'footnotes'"),
        (b"source,Start timeout\na.pdf,5\n", "'start timeout' names an option"),
    ],
)
def test_a_list_that_could_buy_the_wrong_thing_is_refused_whole(saved, content, cause):
    with pytest.raises(InvalidRequest, match=cause):
        saved(content)


def test_every_option_is_a_column_or_refused_as_one(saved):
    for option in Options.__annotations__.keys() - {"on_done", "temporary_out", *COLUMNS}:
        with pytest.raises(InvalidRequest, match="names an option"):
            saved(f"source,{option}\na.pdf,yes\n".encode())

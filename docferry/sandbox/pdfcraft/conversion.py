"""Turns a task's source into its result. Everything here blocks, and runs in a thread."""

from pathlib import Path
from typing import BinaryIO

from docferry.sandbox.documents.epub import carry_over, read_epub, write_epub
from docferry.sandbox.documents.errors import ConversionFailed
from docferry.sandbox.documents.markdown import write_markdown
from docferry.sandbox.documents.pdf import write_pdf
from docferry.sandbox.documents.pdf_text import count_pdf_pages, read_pdf
from docferry.sandbox.options import Options
from docferry.sandbox.pdfcraft.task import Task

Pages = list[list[str]]


def count_pages(source: Path, input_format: str) -> int:
    """A chapter of an EPUB counts as a page. An unreadable file is one page: it fails only once it is paid for."""
    try:
        return max(1, count_pdf_pages(source) if input_format == "pdf" else len(read_epub(source)))
    except ConversionFailed:
        return 1


def convert(task: Task, source: Path, result: Path, options: Options) -> None:
    parameters = task.parameters or {}
    if options.convert and not task.stranger:
        pages, padding = _read(source, task.input_format, parameters, options.fake_translation), 0
    else:
        pages = [["Sandbox echo of the source with this SHA-256:", task.sha256 or "none"]]
        padding = options.result_bytes
    with result.open("wb") as file:
        _write(file, parameters["output_format"], pages, padding)
    if options.convert and task.input_format == "epub":
        carry_over(source, result)


def _read(source: Path, input_format: str, parameters: dict[str, str], may_fake: bool) -> Pages:
    language = parameters.get("target_language")
    if language and not may_fake:
        raise ConversionFailed(
            "SANDBOX_CANNOT_TRANSLATE",
            "The sandbox can't translate. `docferry sandbox --fake-translation` runs one that pretends to.",
        )
    pages = read_pdf(source) if input_format == "pdf" else read_epub(source)
    if not any(pages):
        raise ConversionFailed("SANDBOX_NO_TEXT", "The sandbox found no text in the document.")
    return _fake_translation(pages, language, parameters["rendering_mode"]) if language else pages


def _fake_translation(pages: Pages, language: str, mode: str) -> Pages:
    def render(original: str) -> list[str]:
        faked = f"[fake {language}] {original}"
        return {"bilingual": [original, faked], "bilingual-inline": [f"{original} {faked}"]}.get(mode, [faked])

    rendered = [[paragraph for original in page for paragraph in render(original)] for page in pages]
    rendered[0].insert(0, f"FAKE TRANSLATION ({language}) made by the docferry sandbox.")
    return rendered


def _write(file: BinaryIO, output_format: str, pages: Pages, padding: int) -> None:
    if output_format == "pdf":
        write_pdf(file, ["\n\n".join(page) for page in pages], padding)
    else:
        write = write_epub if output_format == "epub" else write_markdown
        write(file, [paragraph for page in pages for paragraph in page], padding)

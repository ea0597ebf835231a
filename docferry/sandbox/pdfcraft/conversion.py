"""Turns a task's source into its result. Everything here blocks, and runs in a thread."""

from pathlib import Path
from typing import BinaryIO

from docferry.sandbox.documents.epub import carry_over, read_epub, write_epub
from docferry.sandbox.documents.errors import ConversionFailed
from docferry.sandbox.documents.markdown import write_markdown
from docferry.sandbox.documents.pdf import write_pdf
from docferry.sandbox.documents.pdf_text import count_pdf_pages, read_pdf
from docferry.sandbox.options import Options, Spoiling
from docferry.sandbox.pdfcraft.task import Task

Pages = list[list[str]]

_HOLE = 4


def count_pages(source: Path, input_format: str) -> int:
    """A chapter of an EPUB counts as a page. An unreadable file is one page: it fails only once it is paid for."""
    try:
        return max(1, count_pdf_pages(source) if input_format == "pdf" else len(read_epub(source)))
    except ConversionFailed:
        return 1


def convert(task: Task, source: Path, result: Path, options: Options) -> None:
    parameters = task.parameters or {}
    if options.convert and not task.stranger:
        pages, padding = _spoiled(_read(source, task.input_format, parameters, options), options.spoil), 0
    else:
        pages = [["Sandbox echo of the source with this SHA-256:", task.sha256 or "none"]]
        padding = options.result_bytes
    with result.open("wb") as file:
        _write(file, parameters["output_format"], pages, padding, options.spoil == "missing_image")
    if options.convert and task.input_format == "epub":
        carry_over(source, result)


def _read(source: Path, input_format: str, parameters: dict[str, str], options: Options) -> Pages:
    language = parameters.get("target_language") if options.spoil != "untranslated" else None
    if language and not options.fake_translation:
        raise ConversionFailed(
            "SANDBOX_CANNOT_TRANSLATE",
            "The sandbox can't translate. `docferry sandbox --fake-translation` runs one that pretends to.",
        )
    pages = read_pdf(source) if input_format == "pdf" else read_epub(source)
    if not any(pages):
        raise ConversionFailed("SANDBOX_NO_TEXT", "The sandbox found no text in the document.")
    return _fake_translation(pages, language, parameters["rendering_mode"]) if language else pages


def _spoiled(pages: Pages, spoil: Spoiling | None) -> Pages:
    middle = len(pages) // 2
    match spoil:
        case "empty":
            return [[""] for _ in pages]
        case "stops_early":
            return pages[: max(middle, 1)]
        case "hole":
            return [*pages[:middle], *pages[middle + _HOLE :]] or [[""]]
        case "placeholder":
            placeholder = f"[[Page {middle + 1} extraction failed due to PDF rendering error]]"
            return [*pages[:middle], [placeholder], *pages[middle + 1 :]]
    return pages


def _fake_translation(pages: Pages, language: str, mode: str) -> Pages:
    def render(original: str) -> list[str]:
        faked = f"[fake {language}] {original}"
        return {"bilingual": [original, faked], "bilingual-inline": [f"{original} {faked}"]}.get(mode, [faked])

    rendered = [[paragraph for original in page for paragraph in render(original)] for page in pages]
    rendered[0].insert(0, f"FAKE TRANSLATION ({language}) made by the docferry sandbox.")
    return rendered


def _write(file: BinaryIO, output_format: str, pages: Pages, padding: int, lacks_image: bool) -> None:
    if output_format == "pdf":
        write_pdf(file, ["\n\n".join(page) for page in pages], padding)
    else:
        write, image = write_epub if output_format == "epub" else write_markdown, "assets/lost.png"
        write(file, [paragraph for page in pages for paragraph in page], padding, image if lacks_image else None)

"""The name of a source's result under the output folder."""

import hashlib
import posixpath
from dataclasses import dataclass

from docferry.errors import InvalidRequest
from docferry.files.intake.source import Source, is_named_epub
from docferry.files.intake.spelling import safe_stem
from docferry.model.parameters import Parameters
from docferry.model.text import folded


@dataclass(frozen=True, slots=True)
class OutputName:
    """Relative posix paths. `contested` says that another source of the same call could want `plain` too."""

    plain: str
    distinct: str
    contested: bool


def output_name(source: Source, parameters: Parameters, keep_zip: bool) -> OutputName:
    stem, ending = safe_stem(source.name_for_results), _ending(parameters, keep_zip)
    path = posixpath.join(source.folder, stem)
    return OutputName(
        plain=path + ending,
        distinct=f"{path}-{_mark(source)}{ending}",
        contested=_is_contested(source, stem, ending, parameters),
    )


def _ending(parameters: Parameters, keep_zip: bool) -> str:
    language = f".{parameters.translate}" if parameters.translate else ""
    if parameters.to == "markdown":
        return f"{language}.zip" if keep_zip else language
    return f"{language}.{parameters.to}"


def _mark(source: Source) -> str:
    # Changing this renames results that people already have, and so buys them again.
    return hashlib.sha256((source.origin or source.location).encode(errors="surrogatepass")).hexdigest()[:10]


def _is_contested(source: Source, stem: str, ending: str, parameters: Parameters) -> bool:
    if source.neighbours is None:
        return source.has_namesake
    # Neighbours are judged by their suffix, unread. A PDF that is called .epub therefore gives way to any namesake.
    with_epubs = is_named_epub(source.name) or _suits_epub(parameters)
    return source.neighbours.count(stem, with_epubs=with_epubs) > 1 or source.neighbours.is_occupied(
        folded(stem + ending)
    )


def _suits_epub(parameters: Parameters) -> bool:
    try:
        parameters.check_input("epub")
    except InvalidRequest:
        return False
    return True

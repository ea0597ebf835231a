"""What a caller asks of a conversion, normalised so that equal requests compare equal."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

from docferry.errors import InvalidRequest
from docferry.model import page_ranges

InputFormat = Literal["pdf", "epub"]
OutputFormat = Literal["markdown", "epub", "pdf"]
Rendering = Literal["source", "replace", "bilingual", "bilingual-inline"]

LANGUAGES = (
    *("ar", "da", "de", "en", "es", "fi", "fr", "hi", "id", "it", "ja"),
    *("ko", "nl", "no", "pl", "pt", "ru", "sv", "th", "tr", "vi", "zh-CN"),
)
EMAIL_LANGUAGES = ("en", "zh-CN", "zh-Hant", "fr-FR", "de-DE", "it-IT", "ja-JP", "ko-KR", "ru-RU", "es-ES")


# Each table maps a lower-case spelling to the service's own.
_CHINESE = {"zh": "zh-CN", "zh-hans": "zh-CN"}
_FORMATS: dict[str, OutputFormat] = {name: name for name in get_args(OutputFormat)} | {"md": "markdown"}
_RENDERINGS: dict[str, Rendering] = {name: name for name in get_args(Rendering)}
_LANGUAGES = {name.lower(): name for name in LANGUAGES} | _CHINESE
_EMAIL_LANGUAGES = {typed: name for name in EMAIL_LANGUAGES for typed in (name.lower(), name[:2])} | _CHINESE

_ADDRESS = re.compile(r"[^@\s,;<>]+@[^@\s,;<>.]+(\.[^@\s,;<>.]+)+")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Parameters:
    """Build one with `parse`, which checks the service's launch rules. The constructor checks nothing."""

    # "json" is the result of a task on a job API, which takes none of the other parameters.
    to: OutputFormat | Literal["json"]
    translate: str | None = None
    rendering: Rendering = "source"
    prompt: str | None = None
    footnotes: bool = False
    email: str | None = None
    email_language: str | None = None
    # Only these pages of a PDF. It is as it was typed, until `for_document` has spelled it.
    pages: str | None = None

    @classmethod
    def parse(
        cls,
        to: object,
        translate: object = None,
        rendering: object = None,
        prompt: object = None,
        footnotes: object = False,
        email: object = None,
        email_language: object = None,
        pages: object = None,
    ) -> Self:
        """Take values as people type them. A blank one counts as unset, as in a web form."""
        output = _choice("to", to, _FORMATS)
        if output is None:
            raise InvalidRequest("Say what to convert to: markdown, epub or pdf.", field="to")
        language = _choice("translate", translate, _LANGUAGES)
        parameters = cls(
            to=output,
            translate=language,
            rendering=_choice("rendering", rendering, _RENDERINGS) or ("replace" if language else "source"),
            prompt=_text("prompt", prompt),
            footnotes=_flag("footnotes", footnotes),
            email=_address("email", email),
            email_language=_choice("email_language", email_language, _EMAIL_LANGUAGES),
            pages=_typed_pages(pages),
        )
        parameters._check_combination()
        return parameters

    def to_dict(self) -> dict[str, str | bool]:
        return {name: value for name in self.__dataclass_fields__ if (value := getattr(self, name))}

    def identity(self) -> dict[str, str | bool]:
        """The set fields that decide the result's content."""
        return {name: value for name, value in self.to_dict().items() if name not in ("email", "email_language")}

    def for_document(self, name: str, format: InputFormat, pages: int) -> Self:  # noqa: A002
        self.check_input(format)
        return self if self.pages is None else replace(self, pages=page_ranges.resolve(self.pages, pages, name))

    def count(self, pages: int) -> int:
        """How many pages are converted of a document that has so many."""
        return len(page_ranges.numbers_in(self.pages, pages)) if self.pages else pages

    def check_input(self, format: InputFormat) -> None:  # noqa: A002
        if format == "pdf":
            return
        if self.pages is not None:
            raise InvalidRequest("Only a PDF has numbered pages: leave pages out for an EPUB.", field="pages")
        if self.to != "epub":
            raise InvalidRequest("An EPUB can only become a translated EPUB: set to=epub and translate.", field="to")
        if not self.translate:
            raise InvalidRequest("An EPUB can only be translated: set translate to a language.", field="translate")
        if self.footnotes:
            raise InvalidRequest("Footnotes are only refined in a PDF: leave footnotes out.", field="footnotes")

    def _check_combination(self) -> None:
        if not self.translate:
            if self.to == "pdf":
                raise InvalidRequest("PDF output is for translations: set translate to a language.", field="translate")
            if self.prompt:
                raise InvalidRequest("A prompt guides a translation: set translate, or leave it out.", field="prompt")
            if self.rendering != "source":
                raise InvalidRequest(
                    f"Rendering {self.rendering} needs a translation: set translate, or leave rendering out.",
                    field="rendering",
                )
        elif self.to == "pdf" and self.rendering != "replace":
            raise InvalidRequest("PDF output has only one rendering: use replace, or leave it out.", field="rendering")
        elif self.rendering == "source":
            raise InvalidRequest(
                "Rendering source shows no translation: use replace, bilingual or bilingual-inline.", field="rendering"
            )
        if self.email_language and not self.email:
            raise InvalidRequest("email_language needs an address: set email, or leave it out.", field="email_language")


def _text(field: str, value: object) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise InvalidRequest(f"{field} must be text, not {type(value).__name__}.", field=field)
    if _NOT_TEXT.search(value):
        raise InvalidRequest(f"{field} holds bytes that aren't text: pass it as UTF-8.", field=field)
    return value.strip() or None


def _choice[Choice: str](field: str, value: object, spellings: Mapping[str, Choice]) -> Choice | None:
    text = _text(field, value)
    if text is None:
        return None
    choice = spellings.get(text.lower().replace("_", "-"))
    if choice is None:
        known = ", ".join(dict.fromkeys(spellings.values()))
        raise InvalidRequest(f"{field} can't be {text[:40]!r}. Use one of: {known}.", field=field)
    return choice


def _flag(field: str, value: object) -> bool:
    if isinstance(value, bool):
        return value
    if value is None or (isinstance(value, str) and not value.strip()):
        return False
    raise InvalidRequest(f"{field} must be true or false, not {type(value).__name__}.", field=field)


def _typed_pages(value: object) -> str | None:
    """A blank range is kept, to be refused: taken as unset, it would buy the whole book."""
    text = str(value) if type(value) is int else _text("pages", value) or ""
    if len(text) > page_ranges.MOST_CHARACTERS:
        raise InvalidRequest(f"pages may have at most {page_ranges.MOST_CHARACTERS:,} characters.", field="pages")
    return None if value is None else text


def _address(field: str, value: object) -> str | None:
    text = _text(field, value)
    if text and not (len(text) <= 254 and text.isprintable() and _ADDRESS.fullmatch(text)):
        raise InvalidRequest(f"{field} must be one address, such as name@example.org.", field=field)
    return text

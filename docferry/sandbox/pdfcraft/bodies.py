"""What the API accepts. It is stricter than the vendor may be: unknown fields are refused."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from docferry.sandbox.server.reply import RequestError

# fmt: off
Language = Literal[
    "ar", "da", "de", "en", "es", "fi", "fr", "hi", "id", "it", "ja",
    "ko", "nl", "no", "pl", "pt", "ru", "sv", "th", "tr", "vi", "zh-CN",
]
# fmt: on
MailLanguage = Literal["en", "zh-CN", "zh-Hant", "fr-FR", "de-DE", "it-IT", "ja-JP", "ko-KR", "ru-RU", "es-ES"]
Filename = Annotated[str, StringConstraints(min_length=1, max_length=255)]
Address = Annotated[str, StringConstraints(pattern=r"^[^@\s]+@[^@\s]+\.[^@\s]+$")]
Prompt = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def invalid(message: str) -> RequestError:
    return RequestError(400, "SANDBOX_INVALID_REQUEST", message)


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @classmethod
    def read(cls, given: bytes | dict[str, str]) -> Self:
        """Check a JSON body or a query."""
        try:
            return cls.model_validate_json(given) if isinstance(given, bytes) else cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            raise invalid(f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}") from error


class Create(Input):
    input_format: Literal["pdf", "epub"]
    input_filename: Filename | None = None


class Rename(Input):
    input_filename: Filename | None


class Notification(Input):
    notification_email: Address | None = None
    notification_language: MailLanguage = "en"

    def changed(self, before: Mapping[str, str | None]) -> dict[str, str | None]:
        """What the request leaves out stays as it was."""
        kept = {name: before.get(name, default) for name, default in self.model_dump().items()}
        return kept | self.model_dump(exclude_unset=True)


class ListQuery(Input):
    limit: int = Field(default=20, ge=1, le=100)
    cursor: str | None = None


class ObservationQuery(Input):
    preview_limit: Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, 500))] = 100
    cursor: str | None = None


class DownloadQuery(Input):
    filename: Filename | None = None


class Launch(Input):
    output_format: Literal["markdown", "epub", "pdf"]
    target_language: Language | None = None
    rendering_mode: Literal["source", "replace", "bilingual", "bilingual-inline"] | None = None
    translation_prompt: Prompt | None = None
    refinement: Literal["disabled", "refinement_with_footnotes"] | None = None
    notification_email: Address | None = None
    notification_language: MailLanguage | None = None

    def normalized(self, input_format: str) -> dict[str, str]:
        """The parameters with their defaults filled in, if they make sense together."""
        translating, from_epub = self.target_language is not None, input_format == "epub"
        mode = self.rendering_mode or ("replace" if translating else "source")
        given = self.model_dump(exclude_unset=True)
        mistakes = {
            "Leave out what is unset, rather than sending null.": None in given.values(),
            "EPUB input gives EPUB output only.": from_epub and self.output_format != "epub",
            "EPUB input needs target_language.": from_epub and not translating,
            "EPUB input takes no refinement.": from_epub and self.refinement is not None,
            "PDF output needs target_language and rendering_mode replace.": (
                self.output_format == "pdf" and mode != "replace"
            ),
            "translation_prompt needs target_language.": self.translation_prompt is not None and not translating,
            f"rendering_mode {mode} needs target_language.": mode != "source" and not translating,
            "rendering_mode source takes no target_language.": mode == "source" and translating,
        }
        for message, made in mistakes.items():
            if made:
                raise invalid(message)

        defaults: dict[str, str] = {"rendering_mode": mode}
        if not from_epub:
            defaults["refinement"] = "disabled"
        if self.notification_email:
            defaults["notification_language"] = "en"
        return defaults | given

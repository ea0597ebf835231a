"""The forms that submit documents."""

import hashlib
import json
from typing import Annotated, Any, BinaryIO, cast

from fastapi import Header, Request, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from docferry.client.client import Client
from docferry.client.submit.destinations import request_folder
from docferry.client.submit.finding import Url
from docferry.client.submit.submission import Options
from docferry.client.submit.wants import outputs
from docferry.errors import InvalidRequest
from docferry.files import locations
from docferry.files.intake.source import Source
from docferry.files.store import RESULTS
from docferry.model.job import Priority
from docferry.model.parameters import LANGUAGES

StartTimeout = Annotated[
    float | None,
    Header(alias="Start-Timeout", description="Seconds after which a job that isn't launched ends, uncharged."),
]

IdempotencyKey = Annotated[str | None, Header(alias="Idempotency-Key")]

_URL = "An http or https URL, which the server downloads."
_TO = "markdown, epub or pdf."
_TRANSLATE = f"One of {', '.join(LANGUAGES)}."


class _Options(BaseModel):
    """The library checks the values, and forgives their spelling."""

    # A misspelt `budget` must not spend without one.
    model_config = ConfigDict(extra="forbid")

    rendering: str | None = Field(None, description="Of a translation: replace, bilingual or bilingual-inline.")
    prompt: str | None = Field(None, description="Guides a translation.")
    footnotes: bool = False
    pages: str | None = Field(None, description="Only these pages of a PDF.", examples=["1-20", "700-", "1-3,9"])
    split: bool = Field(False, description="Convert a long PDF in parts, side by side.")
    email: str | None = Field(None, description="The service writes to this address when it is done.")
    email_language: str | None = None
    pay: bool = Field(False, description="Buy again what was paid for, if no copy of it can be had.")
    priority: Priority | None = Field(None, description="normal, unless given.")
    budget: str | None = None
    webhook: str | None = Field(None, description="Gets a signed POST at the end.")
    account: str | None = None
    tenant: str | None = Field(None, description="Your customer. Tenants share no job, key or result.")
    metadata: str | None = Field(None, description="A JSON object of strings.", examples=['{"order": "42"}'])

    def options(self) -> dict[str, Any]:
        try:
            metadata = None if self.metadata is None else json.loads(self.metadata)
        except ValueError, RecursionError:
            raise InvalidRequest('metadata must be JSON, such as {"order": "42"}.', field="metadata") from None
        return self.model_dump(exclude={"file", "url"}) | {"metadata": metadata, "zip": True, "temporary_out": True}


class JobForm(_Options):
    """Takes `file` or `url`."""

    file: UploadFile | None = Field(None, description="A PDF or an EPUB.")
    url: str | None = Field(None, description=_URL)
    to: str = Field(description=_TO, examples=["markdown"])
    translate: str | None = Field(None, description=_TRANSLATE)

    def source(self, client: Client) -> tuple[str | None, BinaryIO | Url]:
        if self.file and self.url is None:
            return _named(self.file)
        if self.url and self.file is None:
            return None, _guarded(client, self.url)
        raise InvalidRequest("Send either file or url.", field="file")


class BatchForm(_Options):
    """Each `file` and `url` is converted to each `to`, in each `translate`."""

    file: list[UploadFile] = Field([], description="PDFs or EPUBs.")
    url: list[str] = Field([], description=_URL)
    to: list[str] = Field(min_length=1, description=_TO, examples=[["markdown"]])
    translate: list[str] = Field([], description=_TRANSLATE)

    def sources(self, client: Client) -> list[tuple[str, BinaryIO] | Url]:
        if not self.file and not self.url:
            raise InvalidRequest("Send at least one file or url.", field="file")
        return [*map(_named, self.file), *(_guarded(client, url) for url in self.url)]

    def out(self, client: Client) -> str | None:
        """One folder for the request. What a URL holds isn't known yet, so then each job gets its own."""
        if self.url:
            return None
        launch = Options(rendering=self.rendering, prompt=self.prompt, footnotes=self.footnotes, pages=self.pages)
        contents = [part for name, file in map(_named, self.file) for part in (name, _sha256(file))]
        wanted = outputs(self.to, self.translate, launch)
        folder = request_folder(client.account(self.account), self.tenant, contents, wanted)
        return locations.join(client.settings.store_location, RESULTS, f"{client.ledger.stores.ledger_id()}-{folder}")


async def refuse_what_would_be_ignored(request: Request) -> None:
    form = await request.form()
    several = () if request.scope["path"] == "/v1/jobs" else ("file", "url", "to", "translate")
    for name in JobForm.model_fields:
        if name not in several and len(form.getlist(name)) > 1:
            raise InvalidRequest(f"Send {name} once. A batch takes several of file, url, to and translate.", field=name)
    # FastAPI takes an empty field for a missing one, which would bill no tenant, or buy a whole book.
    for name in ("tenant", "pages"):
        if form.get(name) == "":
            raise InvalidRequest(f"{name} is empty. Fill it in, or leave the field out.", field=name)


def _named(upload: UploadFile) -> tuple[str, BinaryIO]:
    return Source.named(upload.filename or "").name, upload.file


def _guarded(client: Client, url: str) -> Url:
    return Url(url, allow_private=client.settings.allow_private_urls)


def _sha256(file: BinaryIO) -> str:
    return hashlib.file_digest(cast(Any, file), "sha256").hexdigest()

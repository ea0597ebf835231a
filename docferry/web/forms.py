"""The forms that upload documents, and the folder that each request's results go to."""

import hashlib
import json
from typing import Annotated, Any, BinaryIO, cast

from fastapi import Header, Request, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from docferry.client.client import Client
from docferry.client.submit.submission import Options, outputs
from docferry.errors import InvalidRequest
from docferry.files import locations
from docferry.files.intake.source import Source
from docferry.model.job import Priority
from docferry.model.parameters import LANGUAGES
from docferry.model.text import digest, printable

StartTimeout = Annotated[
    float | None,
    Header(alias="Start-Timeout", description="Seconds after which a job that isn't launched ends, uncharged."),
]

_TO = "markdown, epub or pdf."
_TRANSLATE = f"One of {', '.join(LANGUAGES)}."


class _Options(BaseModel):
    """The library checks the values, and forgives their spelling."""

    # A misspelt `budget` must not spend without one.
    model_config = ConfigDict(extra="forbid")

    rendering: str | None = Field(None, description="Of a translation: replace, bilingual or bilingual-inline.")
    prompt: str | None = Field(None, description="Guides a translation.")
    footnotes: bool = False
    email: str | None = Field(None, description="The service writes to this address when it is done.")
    email_language: str | None = None
    pay: bool = Field(False, description="Buy again what was paid for, if no copy of it can be had.")
    priority: Priority | None = Field(None, description="normal, unless given.")
    budget: str | None = None
    webhook: str | None = Field(None, description="Gets a signed POST at the end.")
    account: str | None = None

    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"file"}) | {"zip": True, "temporary_out": True}


class JobForm(_Options):
    file: UploadFile = Field(description="A PDF or an EPUB.")
    to: str = Field(description=_TO, examples=["markdown"])
    translate: str | None = Field(None, description=_TRANSLATE)


class BatchForm(_Options):
    """Each file is converted to each `to`, in each `translate`."""

    file: list[UploadFile] = Field(min_length=1, description="PDFs or EPUBs.")
    to: list[str] = Field(min_length=1, description=_TO, examples=[["markdown"]])
    translate: list[str] = Field([], description=_TRANSLATE)


async def refuse_what_would_be_ignored(request: Request) -> None:
    for name in request.query_params:
        raise InvalidRequest("Send options as fields of the form, not in the URL.", field=printable(name[:64]))
    form = await request.form()
    several = () if request.scope["path"] == "/v1/jobs" else ("file", "to", "translate")
    for name in JobForm.model_fields:
        if name not in several and len(form.getlist(name)) > 1:
            raise InvalidRequest(f"Send {name} once. A batch takes several of file, to and translate.", field=name)


def named(upload: UploadFile) -> tuple[str, BinaryIO]:
    return Source.named(upload.filename or "").name, upload.file


def folder_for_key(client: Client, form: JobForm, key: str) -> str:
    return _folder(client, form, "key", key)


def folder_for_request(client: Client, form: JobForm | BatchForm) -> str:
    """The same request gets the same folder, which makes it the same job. No other request can get it."""
    launch = Options(rendering=form.rendering, prompt=form.prompt, footnotes=form.footnotes)
    wanted = {output.identity_text for output in outputs(form.to, form.translate, launch)}
    files = form.file if isinstance(form, BatchForm) else [form.file]
    contents = [part for name, file in map(named, files) for part in (name, _sha256(file))]
    return _folder(client, form, "request", json.dumps([contents, sorted(wanted)]))


def _sha256(file: BinaryIO) -> str:
    return hashlib.file_digest(cast(Any, file), "sha256").hexdigest()


def _folder(client: Client, form: _Options, *parts: str) -> str:
    # A submit that Redis doesn't answer must keep its stored file, so don't start one while Redis is down.
    client.ledger.reports.now()
    name = digest(client.account(form.account).id, *parts, length=32)
    return locations.join(client.settings.store_location, "results", name)

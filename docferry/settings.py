"""Settings, from the environment or a `.env` file in the working directory."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from dotenv.parser import parse_stream
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from docferry.errors import ConfigurationError, InvalidRequest
from docferry.model.account import DEFAULT_ACCOUNT, PDFCRAFT_URL, SANDBOX, Account
from docferry.model.paths import locate
from docferry.model.secret_files import SECRET_FILE, read_secret_files
from docferry.model.setting_names import refuse_mistyped


def _clean_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query or parts.port == 0:
        raise ValueError("must be an http or https URL, without a password or a query")
    return parts._replace(netloc=parts.netloc.lower(), path=parts.path.rstrip("/")).geturl()


def _clean_secret(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("holds a line break or a character that isn't ASCII")
    return SecretStr(text)


def _read_env_file() -> dict[str, str]:
    """Raises for a line that would be skipped. The line may hold a key, so it isn't quoted."""
    if not os.path.isfile(".env"):
        return {}
    with open(".env", encoding="utf-8-sig") as file:
        lines = list(parse_stream(file))
    for key, value, (text, number), error in lines:
        # To Compose, a name alone passes the environment's value on.
        lacks_value = key and value is None and key not in os.environ and key.upper().startswith(("DOCF", "PDFC"))
        if error or lacks_value or "\0" in text:
            number += text.removesuffix(text.lstrip()).count("\n")
            raise ConfigurationError(f"Line {number} of the .env file can't be read. Write it as NAME=value, in UTF-8.")
    return {line.key: line.value for line in lines if line.key and line.value}


BaseUrl = Annotated[str, AfterValidator(_clean_url)]
Secret = Annotated[SecretStr, AfterValidator(_clean_secret)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^[A-Za-z0-9_-]{1,40}$")]
Slots = Annotated[int, Field(ge=1, le=1000)]


class AccountSettings(BaseModel):
    """`DOCFERRY_ACCOUNTS__NAME__API_KEY` and so on."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    provider: str = "pdfcraft"
    api_key: Secret | None = None
    # For a provider that has no known scheme: the header whose whole value is `api_key`.
    auth_header: Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9_-]+$")] | None = None
    base_url: BaseUrl | None = None
    slots: Slots | None = None

    @model_validator(mode="after")
    def _require_base_url(self) -> Self:
        if self.provider != "pdfcraft" and self.base_url is None:
            raise ValueError(f"provider {self.provider} has no default base URL, so set this account's __BASE_URL")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="DOCFERRY_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        env_nested_delimiter="__",
        extra="ignore",
        frozen=True,
        hide_input_in_errors=True,
    )

    pdfcraft_api_key: Secret | None = Field(None, validation_alias="pdfcraft_api_key")
    pdfcraft_base_url: BaseUrl | None = Field(None, validation_alias="pdfcraft_base_url")
    redis_url: Secret | None = None
    allow_sentinel_split: bool = False
    home: Annotated[Path, AfterValidator(lambda path: Path(locate(path)))] = Field(
        default_factory=lambda: platformdirs.user_data_path("docferry")
    )
    store: Annotated[str, AfterValidator(locate)] | None = None
    keep_gb: Annotated[float, Field(ge=0, le=10**5)] = 10
    slots: Slots = 3
    prefix: Name = "docferry"
    account: Name = DEFAULT_ACCOUNT
    accounts: dict[Name, AccountSettings] = {}
    sandbox: bool = False
    # Set by the commands for their workers: where the built-in sandbox listens this time.
    sandbox_url: BaseUrl | None = None
    retention_days: Annotated[float, Field(gt=0, le=36500)] = 30
    stall_seconds: Annotated[float, Field(gt=0)] = 30
    webhook_secret: Secret | None = None
    old_webhook_secret: Secret | None = None
    allow_private_urls: bool = False
    api_token: Secret | None = None
    old_api_token: Secret | None = None
    max_upload_mb: Annotated[int, Field(ge=1, le=4096)] = 512
    inbound_secret: Secret | None = None
    flower_password: Secret | None = None
    log_format: Literal["text", "json"] = "text"

    @field_validator("old_webhook_secret", "old_api_token")
    @classmethod
    def _require_successor(cls, old: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        successor = str(info.field_name).removeprefix("old_")
        if old and not info.data.get(successor):
            raise ValueError(f"counts only beside DOCFERRY_{successor.upper()}, so set that too")
        return old

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        for source in (env_settings, dotenv_settings):
            assert isinstance(source, EnvSettingsSource)
            source.env_vars = read_secret_files(source.env_vars)
        return init_settings, env_settings, dotenv_settings

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Values that are None fall back to the environment."""
        try:
            cls._check_names()
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            name = "__".join(map(str, first["loc"])).upper()
            name = name if name.startswith("PDFCRAFT_") else f"DOCFERRY_{name}"
            raise ConfigurationError(f"{name}: {first['msg'].removeprefix('Value error, ')}.", field=name) from None
        except SettingsError as error:
            raise ConfigurationError(f"The settings can't be read: {error}.") from None
        except UnicodeError:
            raise ConfigurationError("The .env file isn't UTF-8. Save it again in that encoding.") from None
        except OSError as error:
            raise ConfigurationError(f"The .env file can't be read: {error.strerror}.") from None

    @classmethod
    def _check_names(cls) -> None:
        known = {str(field.validation_alias or f"docferry_{name}").upper() for name, field in cls.model_fields.items()}
        known |= {f"{name}_FILE" for name in known if SECRET_FILE.fullmatch(f"{name}_FILE")}
        refuse_mistyped(_read_env_file(), known, "the .env file")
        refuse_mistyped(os.environ, known, "the environment")

    @property
    def store_location(self) -> str:
        return self.store or str(self.home / "store")

    def account_named(self, name: str | None = None) -> Account:
        name = (name or self.account).lower()
        own = self.accounts.get(name)
        if own is None and name != DEFAULT_ACCOUNT:
            raise InvalidRequest(
                f"No account is named {name[:40]!r}. Set DOCFERRY_ACCOUNTS__NAME__API_KEY on its workers, and any "
                "DOCFERRY_ACCOUNTS__NAME__ setting here.",
                code="unknown_account",
                field="account",
            )
        own = own or AccountSettings()
        slots = own.slots or self.slots
        if self.sandbox:
            if own.provider != "pdfcraft":
                raise InvalidRequest("--sandbox stands in for PDF Craft. Point this account at `docferry sandbox`.")
            return Account(name, SANDBOX, slots, own.provider, self.sandbox_url or "", SANDBOX)
        secret = own.api_key or (self.pdfcraft_api_key if name == DEFAULT_ACCOUNT else None)
        api_key = secret.get_secret_value() if secret else None
        url = own.base_url or self.pdfcraft_base_url or PDFCRAFT_URL
        return Account(name, url, slots, own.provider, url, api_key, own.auth_header)

    def accounts_with_keys(self) -> list[Account]:
        """The accounts that a worker with these settings serves."""
        names = [self.account] if self.sandbox else dict.fromkeys([DEFAULT_ACCOUNT, *self.accounts])
        return [account for name in names if (account := self.account_named(name)).api_key]

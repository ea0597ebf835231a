"""Each secret can come from a file."""

from pathlib import Path

import pytest

from docferry.errors import ConfigurationError
from docferry.settings import Settings

SECRETS = [name for name, field in Settings.model_fields.items() if "SecretStr" in str(field.annotation)]


def file_with(text, name="secret"):
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize("where", ["environment", ".env"])
def test_every_secret_can_come_from_a_file(monkeypatch, where):
    variables = {name if name.startswith("pdfcraft") else f"docferry_{name}": name for name in SECRETS}
    variables["docferry_accounts__team__api_key"] = "team"
    paths = {f"{variable.upper()}_FILE": file_with(f"for {name}\r\n", name) for variable, name in variables.items()}
    if where == ".env":
        file_with("".join(f"{variable}={path}\n" for variable, path in paths.items()), ".env")
    else:
        for variable, path in paths.items():
            monkeypatch.setenv(variable, path)

    settings = Settings.load()

    assert len(SECRETS) >= 8
    assert [getattr(settings, name).get_secret_value() for name in SECRETS] == [f"for {name}" for name in SECRETS]
    assert settings.account_named("team").api_key == "for team"


def test_the_environment_beats_the_env_file_and_there_a_value_beats_a_file(monkeypatch):
    file_with("PDFCRAFT_API_KEY=from-dotenv", ".env")
    monkeypatch.setenv("PDFCRAFT_API_KEY_FILE", file_with("from-file"))
    monkeypatch.setenv("PDFCRAFT_API_KEY", "")
    assert Settings.load().account_named().api_key == "from-file"

    monkeypatch.setenv("PDFCRAFT_API_KEY", "from-environment")
    assert Settings.load().account_named().api_key == "from-environment"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "DOCFERRY_API_TOKEN_FILE names a file that can't be read: No such file"),
        (b" \n", "DOCFERRY_API_TOKEN_FILE names an empty file"),
        (b"canary\xff", "DOCFERRY_API_TOKEN_FILE names a file that isn't UTF-8"),
        (b"canary\ncanary", "DOCFERRY_API_TOKEN: holds a line break"),
    ],
)
def test_an_unusable_file_is_refused_without_quoting_it(monkeypatch, content, complaint):
    if content:
        Path("canary").write_bytes(content)
    monkeypatch.setenv("DOCFERRY_API_TOKEN_FILE", "canary")

    with pytest.raises(ConfigurationError, match=complaint) as refusal:
        Settings.load()
    assert "canary" not in str(refusal.value)


@pytest.mark.parametrize("name", ["API_TOKEN", "WEBHOOK_SECRET"])
def test_an_old_secret_alone_is_refused(monkeypatch, name):
    monkeypatch.setenv(f"DOCFERRY_OLD_{name}", "old")
    with pytest.raises(ConfigurationError, match=f"DOCFERRY_OLD_{name}: counts only beside DOCFERRY_{name}"):
        Settings.load()

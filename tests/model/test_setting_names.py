"""A setting that would be ignored stops the program, since it may be the one that turns the sandbox on."""

from pathlib import Path

import pytest

from docferry import ConfigurationError
from docferry.settings import Settings

TYPOS = {
    "DOCFERRY_SANBOX": "Did you mean DOCFERRY_SANDBOX?",
    "docferry_sand_box": "Did you mean DOCFERRY_SANDBOX?",
    "DOCFERY_SANDBOX": "Did you mean DOCFERRY_SANDBOX?",
    "DOC_FERRY_SANDBOX": "Did you mean DOCFERRY_SANDBOX?",
    "DOCFERRY-SANDBOX": "Did you mean DOCFERRY_SANDBOX?",
    "PDFCRAFT_SANDBOX": "Did you mean DOCFERRY_SANDBOX?",
    "PDFCRAFT_BASEURL": "Did you mean PDFCRAFT_BASE_URL?",
    "DOCFERRY_API_KEY": "Did you mean PDFCRAFT_API_KEY?",
    "DOCFERRY_DRY_RUN": "Remove it",
}


@pytest.mark.parametrize("name", TYPOS)
def test_a_mistyped_name_is_refused_with_the_right_one(monkeypatch, name):
    Path(".env").write_text(f"{name}=true\n")
    with pytest.raises(ConfigurationError, match=r"in the \.env file") as in_file:
        Settings.load()
    Path(".env").unlink()
    monkeypatch.setenv(name, "true")
    with pytest.raises(ConfigurationError, match="in the environment") as in_environment:
        Settings.load()
    assert TYPOS[name] in in_file.value.message
    assert TYPOS[name] in in_environment.value.message


def test_other_programs_variables_stop_nothing(monkeypatch):
    added = """DOCFERRY_SERVICE_HOST=10.0.0.1 DOCFERRY_API_SERVICE_PORT_HTTP=80 DOCFERRY_PORT=tcp://10.0.0.1:80
        DOCFERRY_SANDBOX_PORT_8765_TCP_ADDR=10.0.0.2 DOCFERRY_REDIS_PORT_6379_TCP=tcp://10.0.0.3:6379
        DOCFERRY_REDIS_1_NAME=/worker/redis DOCFERRY_REDIS_1_ENV_REDIS_VERSION=7 DOCKER_SANDBOX=1 OLD_DOCFERRY_HOME=/x
        PDFCRAFT_MODEL=large DOCFERRY_UNSET= PDF_CRAFT_API_KEY=one PDFCRAFT_API_KEY=one"""
    for pair in added.split():
        monkeypatch.setenv(*pair.split("="))
    Path(".env").write_text("# Ours\nCOMPOSE_PROFILES=live\nPASSED_ON\nexport DOCFERRY_SANDBOX = 'true'\n")
    assert Settings.load().sandbox


@pytest.mark.parametrize(
    "line", ["DOCFERRY_SANDBOX: true", "set DOCFERRY_SANDBOX=1", 'PDFCRAFT_API_KEY="sk-secret', "DOCFERRY_SANDBOX"]
)
def test_a_line_that_cant_be_read_is_named_by_its_number_alone(line):
    Path(".env").write_text(f"DOCFERRY_SLOTS=2\n\n{line}\n")
    with pytest.raises(ConfigurationError, match=r"^Line 3 of the \.env file") as caught:
        Settings.load()
    assert "secret" not in caught.value.message

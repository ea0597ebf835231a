"""The package as users install it."""

import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def build(target, project, into):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", target, "-d", into], cwd=project, check=True)
    return next(into.iterdir())


def test_a_wheel_made_from_the_sdist_runs_the_demo_beside_an_applications_own_modules(embedded, tmp_path):
    with tarfile.open(build("sdist", ROOT, tmp_path / "sdist")) as sdist:
        sdist.extractall(tmp_path / "source", filter="data")
    with zipfile.ZipFile(build("wheel", next((tmp_path / "source").iterdir()), tmp_path / "wheel")) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["docferry"]
    for name in ("tasks", "workers"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the application was imported')")
    where = [sys.executable, "-c", "import docferry.tasks as tasks; print(tasks.__file__)"]
    assert subprocess.check_output(where, env=embedded.environment(PYTHONPATH=site), text=True).startswith(str(site))

    demo = embedded.run("demo", PYTHONPATH=site, PDFCRAFT_API_KEY=None)

    assert (demo.returncode, demo.stdout.endswith(": 8 delivered.\n")) == (0, True)
    assert all(page.stat().st_size > 100 for page in (tmp_path / "docferry-demo").glob("results/*/document.md"))

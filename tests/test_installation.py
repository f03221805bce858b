"""Installed outside the checkout. The copies borrow this environment's dependencies, which are large."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.conftest import REPOSITORY


def run(*command, **options):
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.fixture
def source(tmp_path):
    """The files that a build needs, as a git repository."""
    folder = tmp_path / "source"
    for name in ("optikit", "objectives", "search_spaces", "studies"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], [*author, "commit", "--message", "all"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize(("route", "study"), [("wheel", "quickstart"), ("git", "python-example")])
def test_an_installed_copy_runs_in_an_empty_folder(tmp_path, source, route, study):
    requirement = f"git+{source.as_uri()}"
    if route == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
        requirement = next(tmp_path.glob("*.whl"))
    site, empty = tmp_path / "site", tmp_path / "empty"
    offline = ("--no-deps", "--no-build-isolation", "--no-index", "--no-compile")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, requirement)
    shutil.rmtree(source)
    empty.mkdir()

    # Without site.py, the checkout's own editable install is out of sight.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    small = ["--workers", "1", "--set", "seeds=1", "--set", "trainings=2", "--set", "optimizers=koa"]
    output = run(
        sys.executable, "-S", site / "bin" / "optikit", "run", study, *small, cwd=empty, env=environment
    )
    assert "koa" in output
    assert (empty / "results" / study / "report.html").is_file()

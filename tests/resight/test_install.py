"""The package as users get it: from a wheel and from a git URL, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.photos import write_photos

ROOT = Path(__file__).parents[2]
PIP = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-compile", "--target"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def listing(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    clone = folder / "clone"
    for name in ("src", "flows", "tasks", "pipeline_lib"):
        shutil.copytree(ROOT / name, clone / name, True, shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *arguments, cwd=clone)
    run(*PIP, folder / "from-git", f"git+{clone.as_uri()}")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, clone)  # the wheel, by way of the sdist
    run(*PIP, folder / "from-wheel", *folder.glob("*.whl"))
    shutil.rmtree(clone)
    return folder


def test_both_ways_install_the_same_files_under_one_name(installed):
    for way in ("from-wheel", "from-git"):
        assert [name for name in os.listdir(installed / way) if name != "bin" and "dist-info" not in name] == [
            "resight"
        ]
    files = listing(installed / "from-wheel" / "resight")
    assert files == listing(installed / "from-git" / "resight")
    sources = [file for file in (ROOT / "pipeline_lib").rglob("*.*") if "__pycache__" not in file.parts]
    assert {str(file.relative_to(ROOT)) for file in sources} <= set(files)


def test_the_installed_command_ingests_and_searches(installed, prefect, tmp_path):
    photos, target = write_photos(tmp_path / "photos", 3), installed / "from-wheel"
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(target)}}
    assert run(sys.executable, "-c", "import resight; print(resight.__file__)", **options).startswith(str(target))
    run(target / "bin" / "resight", "ingest", "photos", "--index", "index", "--recipe", "swatch", **options)
    hit = run(target / "bin" / "resight", "search", photos[1], "--index", "index", "-k", "1", "--json", **options)
    assert json.loads(hit)["path"] == str(photos[1])

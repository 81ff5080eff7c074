import os
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.build import build_wheel

import mullover as package
from mullover import InputError, Solver, load_questions

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_every_file_of_the_package(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    files = (path for path in Path("src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    wanted = {path.relative_to("src").as_posix() for path in files}
    assert {"mullover/py.typed", "mullover/shipped/policy.json", "mullover/shipped/verifier/head.safetensors"} < wanted
    with ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("mullover/")} == wanted


def test_the_version_is_the_changelogs_latest(mullover):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert mullover("--version")[:2] == (0, f"mullover {version}\n")
    assert (ROOT / "CHANGELOG.md").read_text().partition("\n## ")[2].startswith(version)


def test_the_public_names_load_on_use_and_no_others_are_made_up():
    assert all(getattr(package, name) for name in package.__all__) and "Solver" in dir(package)
    assert not hasattr(package, "Slover")


def test_a_shell_completes_commands_and_options():
    def completions(line):
        asked = {"_MULLOVER_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return subprocess.check_output([sys.executable, "-m", "mullover"], env=os.environ | asked, text=True).split()

    assert completions("mullover sw") == ["sweep"] and completions("mullover train reviser --kee") == ["--keep"]


def test_a_missing_extra_is_named(monkeypatch, lab_model):
    for module in ("datasets", "ray"):
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    with pytest.raises(InputError, match=r"mullover\[datasets\]"):
        load_questions("owner/name")
    with pytest.raises(InputError, match=r"mullover\[ray\]"):
        Solver(lab_model, workers=2)

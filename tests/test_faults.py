"""What goes wrong outside the program gets the right result or one line, and loses no finished work."""

import json
import shutil
import subprocess
import sys
from dataclasses import asdict
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from starlette.applications import Starlette

from mullover import InputError, Solver
from mullover.backends.embedded.checkpoint import _on_the_hub, load_network, load_tokenizer
from mullover.storage.folder import write_whole
from tests.loopback import free_port, serving
from tests.remote.stand_in import reciting, stand_in

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"


def command(*arguments, room="unlimited"):
    """No file can grow past `room` bytes, which is a full disk as a program meets it."""
    words = ["prlimit", f"--fsize={room}", sys.executable, "-m", "mullover", *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.skipif(not shutil.which("prlimit"), reason="prlimit is not on PATH")
@pytest.mark.parametrize(("length", "full"), [(10, "sample store"), (100_000, "File too large")])
def test_a_full_disk_stops_a_run_which_then_resumes(length, full, questions, tmp_path):
    """Long questions fill the answers first, and short ones the store."""
    file = tmp_path / "questions.jsonl"
    file.write_text("".join(json.dumps(asdict(q) | {"text": q.text + "." * length}) + "\n" for q in questions[:24]))
    with stand_in(reciting("The answer is 4.")) as server:
        run = ["run", file, "--base-url", server.url, "--concurrency", 1, "--strategy", "majority", "--budget", 4]
        code, _, said = command(*run, "--out", tmp_path / "run", room=450_000)
        kept = (tmp_path / "run" / "answers.jsonl").read_text().rpartition("\n")[0]
        assert code == 1 and full in said.splitlines()[-1] and "Traceback" not in said and kept
        assert json.loads(command(*run, "--out", tmp_path / "run", "--json")[1])["cost"]["generations"] == 96
    answers = (tmp_path / "run" / "answers.jsonl").read_text()
    assert answers.startswith(kept) and [json.loads(line)["id"] for line in answers.splitlines()] == [
        q.id for q in questions[:24]
    ]


def test_a_file_that_cannot_be_written_whole_stays_as_it_was(tmp_path):
    write_whole(path := tmp_path / "kept", b"old")
    (tmp_path / ".kept.draft").symlink_to("/dev/full")
    with pytest.raises(OSError, match="kept: No space left"):
        write_whole(path, b"new")
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def damaged(folder, copy, file):
    shutil.copytree(folder, copy)
    save_file(
        {name: weight * torch.nan for name, weight in load_file(copy / file).items()}, copy / file, {"format": "pt"}
    )
    return copy


def test_a_verifier_or_a_model_that_gives_nan_is_refused(lab_model, trained, questions, tmp_path):
    with Solver(lab_model, verifier=damaged(trained("head"), tmp_path / "head", "head.safetensors")) as solver:
        for strategy in ("best-of-n", "beam", "auto"):
            with pytest.raises(InputError, match="not a number"):
                solver.solve(questions[0], strategy=strategy)
    with pytest.raises(InputError, match="not numbers"):
        Solver(damaged(lab_model, tmp_path / "model", "model.safetensors"))


@pytest.fixture
def hub(monkeypatch):
    """`hub(address)` moves the hub there, where any retry would fail the test."""

    def move(address):
        _on_the_hub.cache_clear()
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(sleep=pytest.fail))

    yield move
    _on_the_hub.cache_clear()


def test_with_no_network_a_downloaded_model_loads_and_another_is_named(hub):
    wanted = load_tokenizer(SMALLEST).encode("two words"), load_network(SMALLEST, "cpu", "bfloat16").config.hidden_size
    hub(f"http://127.0.0.1:{free_port()}")
    assert (
        load_tokenizer(SMALLEST).encode("two words"),
        load_network(SMALLEST, "cpu", "bfloat16").config.hidden_size,
    ) == wanted
    with pytest.raises(InputError, match=r"owner/other: .* cannot be reached"):
        Solver("owner/other")


@pytest.mark.parametrize(("name", "cause"), [("owner/mistyped", "has no such model"), ("runs/a/b", "no such folder$")])
def test_a_mistyped_model_is_named(name, cause, hub):
    with serving(Starlette()) as address, pytest.raises(InputError, match=f"{name}: .*{cause}"):
        hub(address)
        Solver(name)

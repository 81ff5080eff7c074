"""Each long command is killed at random moments, and must end with the very files of an unbroken one.

This takes minutes, so it runs only under `pytest -m slow`.
"""

import json
import multiprocessing
import re
import sys
import time
from dataclasses import asdict
from itertools import count
from random import Random

import pytest

from mullover.cli import main
from mullover.training import loop

QUICK = ["--epochs", 2, "--learning-rate", 3e-3, "--batch", 16]
COMMANDS = {  # with how often each is killed
    "run": (9, ["run", "--strategy", "beam", "--verifier", "HEAD"]),
    "sweep": (9, ["sweep", "--verifier", "HEAD", "--limit", 40, "--budget", "1,4", "--difficulty-samples", 8]),
    "fit": (8, ["fit", "--budget", 8]),
    "head": (6, ["train", "verifier", "--samples", 8]),
    "prm": (6, ["train", "verifier", "--kind", "prm", "--samples", 4, "--rollouts", 2, *QUICK]),
    "reviser": (6, ["train", "reviser", "--samples", 8, "--chain", 2, *QUICK]),
    "distill": (6, ["train", "distill", "--budget", 4, "--rounds", 2, *QUICK]),
}
PROCESSES = multiprocessing.get_context("forkserver")  # imports are paid once, so kills land in the work
PROCESSES.set_forkserver_preload(
    ["mullover.protocol", "mullover.training.distill", "peft", "transformers.models.llama.modeling_llama"]
)


def command(arguments):
    loop.CHECKPOINT_SECONDS = 0.2
    sys.argv = ["mullover", *map(str, arguments)]
    main()


def finishes(arguments, seconds=None):
    (process := PROCESSES.Process(target=command, args=(arguments,))).start()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9)
    return process.exitcode == 0


def products(folder):
    """Less the store, whose rows come in any order, and the timings."""
    paths = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith((".", "samples.")))
    found = {path.relative_to(folder): re.sub(rb'"seconds": [^,]+', b"", path.read_bytes()) for path in paths}
    return {
        path: sorted(content.splitlines()) if "solutions" in path.parts else content for path, content in found.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_every_resume_gives_the_unbroken_result(name, lab_model, trained, questions, tmp_path):
    (kills, words), random = COMMANDS[name], Random(name)
    (file := tmp_path / "questions.jsonl").write_text("".join(json.dumps(asdict(q)) + "\n" for q in questions))
    words = [trained("head") if word == "HEAD" else word for word in words]
    words += [file, "--model", lab_model, "--precision", "float64", "--max-tokens", 40, "--out"]
    assert finishes(["--version"])
    started = time.monotonic()
    assert finishes([*words, tmp_path / "unbroken"])
    seconds, wanted = time.monotonic() - started, products(tmp_path / "unbroken")
    for attempt in count():
        while not finishes([*words, tmp_path / str(attempt)], random.uniform(0, 0.6 * seconds) if kills else None):
            kills -= 1
        found = products(tmp_path / str(attempt))
        assert found.keys() == wanted.keys() and not [path for path in wanted if found[path] != wanted[path]]
        if not kills:
            break

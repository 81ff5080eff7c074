import json
import os
import subprocess
import sys
from dataclasses import asdict

import pytest

from mullover import Solver
from mullover.training.verifier import train_verifier
from tests.loopback import free_port

LOGGING = """
import os
from mullover.cli import main
from mullover.training.objectives import RewardObjective

def logits(self, examples, plain=RewardObjective.logits):
    print("portion on", os.environ["RANK"], self.network.training, flush=True)
    return plain(self, examples)

RewardObjective.logits = logits
main()
"""


def test_two_processes_match_the_loss_of_one(lab_model, training_questions, tmp_path):
    questions, store = training_questions[:100], tmp_path / "samples.sqlite"
    recipe = {"kind": "prm", "samples": 8, "epochs": 1, "learning_rate": 1e-3}
    with Solver(lab_model, store=store, device="cpu") as solver:
        one = train_verifier(solver, questions, tmp_path / "one", **recipe)

    (file := tmp_path / "questions.jsonl").write_text("".join(json.dumps(asdict(q)) + "\n" for q in questions))
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", free_port()]
    (script := tmp_path / "mullover_with_a_log.py").write_text(LOGGING)
    command = [script, "train", "verifier", file, "--model", lab_model, "--store", store, "--json"]
    command += ["--out", tmp_path / "two", *(f"--{name.replace('_', '-')}={value}" for name, value in recipe.items())]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        list(map(str, launch + command)), env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert "portion on 0 True" in done.stdout and "portion on 1 True" in done.stdout
    two = json.loads((tmp_path / "two" / "verifier.json").read_text())
    assert two["training"]["validation_loss"] == pytest.approx(one.training["validation_loss"], rel=1e-4)
    assert json.loads(done.stdout.splitlines()[-1])["loss"] == pytest.approx(one.report["loss"], rel=1e-4)

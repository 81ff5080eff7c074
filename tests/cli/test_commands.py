import json
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import asdict

import pytest

from mullover.backends.embedded.proposer import EmbeddedProposer
from mullover.cli.terminal import as_text


@pytest.fixture
def file(questions, tmp_path):
    path = tmp_path / "questions.jsonl"
    path.write_text("".join(json.dumps(asdict(question)) + "\n" for question in questions))
    return path


def test_solve_shows_the_solution_the_vote_and_the_cost(mullover, lab_model, questions):
    code, out, _ = mullover("solve", questions[0].text, "--model", lab_model)
    assert code == 0
    assert all(word in out for word in ("The answer is", "Answer", "Vote", "generations", "FLOP"))


def test_solve_prints_the_documented_json(mullover, lab_model, trained, questions):
    how = ("--model", lab_model, "--verifier", trained("prm"), "--strategy", "beam:width=4", "--json")
    result = json.loads(mullover("solve", questions[0].text, *how)[1])
    assert result.keys() >= {"answer", "solution", "confidence", "strategy", "candidates", "cost", "tree"}
    assert result["candidates"][0].keys() >= {"text", "answer", "score"}
    assert " ".join(result["cost"]) == "generations proposer_tokens verifier_tokens flops seconds generated_tokens"
    assert all(result["cost"].values()) and result["strategy"] == "beam:width=4"
    nodes = {tuple(node["lineage"]): node["text"] for node in result["tree"]}
    paths = {"".join(nodes[lineage[:end]] for end in range(1, len(lineage) + 1)) for lineage in nodes}
    assert result["solution"] in paths


def test_run_finds_its_own_folder_again(mullover, lab_model, file):
    first, again = (mullover("run", file, "--model", lab_model, "--limit", 9, "--json") for _ in range(2))
    assert json.loads(first[1])["questions"] == 9 and "9/9" in first[2]
    assert json.loads(again[1]) == json.loads(first[1])
    assert "Accuracy" in mullover("run", file, "--model", lab_model, "--limit", 2, "--budget", 3)[1]


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_killed_run_resumes_with_nothing_lost_or_redone(mullover, lab_model, file, tmp_path, monkeypatch, stop, code):
    def samples():
        with closing(sqlite3.connect(tmp_path / "killed" / "samples.sqlite")) as store:
            return store.execute("SELECT rowid, * FROM samples").fetchall()

    def answers(folder):
        lines = (tmp_path / folder / "answers.jsonl").read_text().splitlines()
        return [(record["id"], record["candidates"], record["cost"]["flops"]) for record in map(json.loads, lines)]

    how = ["run", file, "--model", lab_model, "--strategy", "majority", "--budget", "32", "--precision", "float64"]
    written = tmp_path / "killed" / "answers.jsonl"
    with subprocess.Popen(
        [sys.executable, "-m", "mullover", *how, "--out", written.parent], stderr=subprocess.PIPE
    ) as process:
        while process.poll() is None and not (written.exists() and written.stat().st_size):
            time.sleep(0.005)
        process.send_signal(stop)
        said = process.stderr.read().decode()
    assert "Traceback" not in said and ("mullover: interrupted" in said) == (stop == signal.SIGINT)
    kept = samples()
    assert process.returncode == code and 0 < len(kept) < 3200
    drawn, propose = [], EmbeddedProposer.propose
    monkeypatch.setattr(EmbeddedProposer, "propose", lambda *request: drawn.append(request) or propose(*request))
    assert mullover(*how, "--out", "killed")[0] == 0
    assert samples()[: len(kept)] == kept and len(drawn) == 3200 - len(kept)
    assert mullover(*how, "--out", "whole")[0] == 0
    assert answers("killed") == answers("whole")


def test_train_verifier_reports_and_its_folder_is_a_verifier(mullover, lab_model, file, questions):
    code, out, _ = mullover("train", "verifier", file, "--model", lab_model, "--out", "head", "--epochs", 1)
    assert code == 0
    assert all(word in out for word in ("Loss", "AUC", "Calibration", "Gain"))
    assert (
        mullover("solve", questions[0].text, "--model", lab_model, "--verifier", "head", "--strategy", "dvts")[0] == 0
    )


def test_a_run_replays_with_no_model(mullover, lab_model, trained, file):
    how = ("--model", lab_model, "--verifier", trained("head"), "--strategy", "best-of-n", "--budget", 8)
    accuracy = json.loads(mullover("run", file, *how, "--out", "run", "--json")[1])["accuracy"]
    curves = json.loads(mullover("replay", "run", "--json")[1])["curves"]
    assert curves.keys() == {"majority", "weighted", "beta", "auto"}
    assert [point["samples"] for point in curves["majority"]] == list(range(1, 9))
    assert curves["weighted"][-1]["accuracy"] == pytest.approx(accuracy)
    assert curves["auto"][0] == curves["beta"][0] == curves["majority"][0]
    assert "saving on beta" in mullover("replay", "run")[1]


def test_fit_makes_a_policy_that_the_other_commands_take(mullover, lab_model, file, questions):
    code, out, _ = mullover("fit", file, "--model", lab_model, "--out", "fit", "--budget", 8)
    assert code == 0 and all(word in out for word in ("greedy", "majority", "best-of-n", "auto", "interval"))
    how = ("--model", lab_model, "--policy", "fit")
    assert "under a fitted policy" in mullover("solve", questions[0].text, *how, "--confidence", 0.9)[1]
    grid = ("--budget", "1,2", "--difficulty-samples", 2, "--limit", 30)
    assert "compute-optimal" in mullover("sweep", file, *how, *grid, "--out", "sweep")[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["solve"], "question"),
        (["solve", "1?", "--budget", "many"], "--budget"),
        (["solve", "1?", "--strategy", "magic"], "magic"),
        (["solve", "1?", "--task", "poetry"], "poetry"),
        (["solve", "1?", "--confidence", "95"], "confidence"),
        (["solve", "1?", "--strategy", "greedy", "--max-seconds", "5"], "when auto stops"),
        (["sweep", "absent.csv", "--out", "x", "--budget", "few"], "whole numbers"),
        (["replay", "absent.jsonl"], "absent.jsonl"),
        (["run", "absent.csv"], "absent.csv"),
        (["train", "verifier", "absent.csv", "--out", "x", "--kind", "judge"], "kind"),
    ],
)
def test_bad_input_exits_2_with_one_line(mullover, arguments, cause):
    code, out, error = mullover(*arguments)
    assert (code, out, error.count("\n")) == (2, "", 1)
    assert cause in error


def test_model_text_cannot_steer_the_terminal():
    assert as_text("a\x1b[2J\rb\u202e\tc\r\n") == "a\\x1b[2J\\rb\\u202e\tc\n"


def test_a_reviser_is_trained_used_and_distilled(mullover, lab_model, file):
    model, quick = ("--model", lab_model), ("--epochs", 1, "--learning-rate", 3e-3, "--max-tokens", 40)
    code, out, _ = mullover("train", "reviser", file, "--out", "r", *model, *quick, "--samples", 8, "--chain", 2)
    assert code == 0 and "Pass@1 by attempt" in out and "another question's" in out
    revising = (*model, "--reviser", "r", "--strategy", "revise:chains=2", "--budget", 4)
    summary = json.loads(mullover("run", file, "--limit", 5, "--max-tokens", 40, *revising, "--json")[1])
    assert len(summary["revisions"]["pass_at_1"]) == 2
    code, out, _ = mullover("train", "distill", file, "--out", "d", *revising, *quick)
    assert code == 0 and "greedy, after round 1" in out
    assert mullover("solve", "Start with 12, add 3. What is the result?", "--model", "d")[0] == 0

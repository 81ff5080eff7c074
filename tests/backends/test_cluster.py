"""Two Ray workers on loopback. In float64 they must give what one process gives."""

import os
import signal

import psutil
import pytest
from safetensors.torch import load_file

from mullover import InputError, Solver
from mullover.study.run import run
from mullover.study.sweep import sweep
from mullover.training.verifier import train_verifier


@pytest.fixture(scope="module")
def spread(lab_model, trained):
    with Solver(lab_model, verifier=trained("head"), precision="float64", workers=2) as solver:
        yield solver


def answers(folder):
    return [line.rpartition('"seconds"')[0] for line in (folder / "answers.jsonl").read_text().splitlines()]


def worker_pids(solver):
    import ray

    return ray.get([worker.__ray_call__.remote(lambda _: os.getpid()) for worker in solver.wiring.cluster.workers])


def test_a_sweep_is_one_processs_and_both_workers_do_it(spread, solver, questions, tmp_path):
    how = {"strategies": ["best-of-n", "beam", "auto"], "budgets": [4], "difficulty_samples": 4}
    assert sweep(spread, questions[:20], tmp_path / "two", **how) == sweep(
        solver, questions[:20], tmp_path / "one", **how
    )
    cluster = spread.wiring.cluster
    assert {cluster._place(question.text) for question in questions[:20]} == {0, 1} and not spread.backend.work_done


def test_ray_listens_only_on_loopback_and_starts_no_dashboard(spread):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = {c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"}
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not any(word.endswith("dashboard/dashboard.py") for process in processes for word in process.cmdline())


def test_labelling_gives_the_same_verifier(spread, solver, training_questions, questions, tmp_path):
    for name, one in {"two": spread, "one": solver}.items():
        train_verifier(one, training_questions[:40], tmp_path / name, held_out=questions[:8], samples=4, rollouts=1)
    two, one = (load_file(tmp_path / name / "head.safetensors") for name in ("two", "one"))
    assert all(two[name].equal(one[name]) for name in one) and not spread.backend.work_done


def test_a_killed_worker_changes_no_answer(spread, solver, questions, tmp_path):
    victims = worker_pids(spread)[:1]

    def kill_one(tally):
        if tally.questions == 3:
            os.kill(victims[0], signal.SIGKILL)

    run(spread, questions[:60], tmp_path / "two", budget=8, strategy="beam", on_progress=kill_one)
    run(solver, questions[:60], tmp_path / "one", budget=8, strategy="beam")
    assert answers(tmp_path / "two") == answers(tmp_path / "one") and worker_pids(spread)[0] not in victims


def test_more_workers_than_the_cluster_can_hold_are_refused(spread, lab_model):
    with pytest.raises(InputError, match="needs as many"):
        Solver(lab_model, workers=4096)

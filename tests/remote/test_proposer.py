import json
import subprocess
import sys
from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mullover import InputError, Solver
from mullover.backends.remote.bundles import apportion
from mullover.backends.remote.proposer import split_steps
from mullover.training.fitting import fit
from mullover.training.reviser import train_reviser
from mullover.verifiers.card import Card
from tests.remote.stand_in import reciting, stand_in

THOUGHTS = "<think>\nThe answer is 3.\nNo, wait.\n</think>\nThe answer is 4."


def longer(question, steps):
    return min(len(steps) / 10, 1)


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_a_search_takes_one_step_a_request_and_knows_the_end_of_text(kind):
    text = "First.\n\n\nSecond.\nThe answer is 4."
    with stand_in(reciting(text), kind) as server, Solver(base_url=server.url, verifier=longer) as solver:
        result = solver.solve("2+2?", budget=4, strategy="beam:width=2")
        whole = solver.solve("2+2?", strategy="greedy").candidates[0]
    assert [(c.text, c.ending, c.answer) for c in result.candidates] == [(text, "finished", "4")] * 4
    steps = ["First.\n", "\n\nSecond.\n", "The answer is 4."]
    assert [step.text for step in result.candidates[0].steps] == [step.text for step in whole.steps] == steps


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
@pytest.mark.parametrize("strategy", ["majority", "beam:width=2", "lookahead:k=1,width=2", "backtrack", "auto"])
def test_cost_is_what_the_server_counted(kind, strategy, write, questions, tmp_path):
    def cost(store=tmp_path / "store"):
        with Solver(base_url=server.url, verifier=longer, parameters=1e6, store=store) as solver:
            return solver.solve(questions[1], budget=4, strategy=strategy).cost

    with stand_in(write, kind) as server:
        fresh = cost(store=None)
        assert (fresh.generated_tokens, fresh.proposer_tokens) == (server.written, server.read + server.written)
        assert 2e6 * server.written < fresh.flops <= 2e6 * fresh.proposer_tokens
        cost()
        asked, stored = len(server.bodies), cost()
    assert len(server.bodies) == asked
    assert (stored.proposer_tokens, stored.flops) == (fresh.proposer_tokens, fresh.flops)


def test_flops_are_unknown_and_not_zero_without_the_models_size():
    with stand_in(reciting("The answer is 4.")) as server, Solver(base_url=server.url) as solver:
        assert solver.solve("2+2?").to_dict()["cost"]["flops"] is None


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_no_sampling_default_is_left_to_the_server_and_no_seed_is_near_another(kind, write, questions):
    with stand_in(write, kind) as server, Solver(base_url=server.url) as solver:
        solver.solve(questions[0], budget=32, strategy="majority")
    seeds = sorted(body["seed"] for body in server.bodies)
    assert len(seeds) == 32 and all(later - seed > 128 for seed, later in pairwise(seeds))
    wanted = {"temperature": 0.7, "top_p": 1, "top_k": -1, "min_p": 0, "repetition_penalty": 1, "max_tokens": 512}
    assert wanted.items() <= server.bodies[0].items()


def test_openai_is_sent_each_prompt_once_up_to_its_largest_n(write, questions):
    with stand_in(write, "openai") as server, Solver(base_url=server.url) as solver:
        result = solver.solve(questions[1], budget=130, strategy="majority")
        assert sorted(body["n"] for body in server.bodies) == [2, 128]
        assert (len(result.candidates), result.cost.proposer_tokens) == (130, server.read + server.written)
        server.largest_n = 1  # as a proxy that only passes for OpenAI
        again = solver.solve(questions[1], budget=130, strategy="majority")
    assert [c.text for c in again.candidates] == [c.text for c in result.candidates]


@pytest.mark.parametrize("kind", ["openai", "library"])
def test_a_search_that_the_server_cannot_support_is_refused_before_any_request(kind):
    with stand_in(reciting(""), kind) as server, Solver(base_url=server.url, verifier=longer) as solver:
        with pytest.raises(InputError, match=r"beam:width=4 cannot run here: .* partial answer"):
            solver.solve("2+2?", strategy="beam")
        assert not server.bodies


@pytest.mark.parametrize(("kind", "opening"), list(product(["vllm", "sglang", "library"], ["", "<think>\n"])))
def test_the_answer_is_read_after_the_thinking(kind, opening):
    def answers(**settings):
        with Solver(base_url=server.url, verifier=longer, **settings) as solver:
            names = ["greedy"] + ["beam"] * (kind != "library")
            return {solver.solve("2+2?", budget=1, strategy=name).answer for name in names}

    with stand_in(reciting(THOUGHTS.removeprefix(opening)), kind, opening=opening) as server:
        assert answers() == {"4"}
        assert answers(max_tokens=30 - len(opening)) == {None}


def test_critique_shows_the_server_its_earlier_turns():
    with stand_in(reciting("The answer is 4."), "library") as server, Solver(base_url=server.url) as solver:
        solver.solve("2+2?", budget=3, strategy="critique")
    assert [turn["role"] for turn in server.bodies[-1]["messages"][-5:]] == ["user", "assistant"] * 2 + ["user"]


def test_a_model_must_be_named_where_there_are_several():
    with stand_in(reciting("4"), "library", models=("a", "b")) as server:
        with pytest.raises(InputError, match=r"with --model.* it serves a, b"):
            Solver(base_url=server.url)
        with Solver("c", base_url=server.url) as solver, pytest.raises(InputError, match=r"404 no model c .*'2\+2"):
            solver.solve("2+2?")
        server.kind = "vllm"
        with pytest.raises(InputError, match="has no model c"):
            Solver("c", base_url=server.url)


def test_a_model_that_takes_no_temperature_still_answers():
    with stand_in(reciting("The answer is 4."), "openai") as server, Solver(base_url=server.url) as solver:
        server.fixed_temperature = True
        with pytest.warns(UserWarning, match="takes no temperature"):
            assert solver.solve("2+2?", strategy="greedy").answer == "4"


def test_a_withheld_sample_is_drawn_again():
    async def write(question, written, seed, temperature):
        return "The answer is 4." if seed % 4 else "[withheld]"

    with stand_in(write, "library") as server, Solver(base_url=server.url) as solver:
        result = solver.solve("2+2?", strategy="majority")
    assert len(server.bodies) > len(result.votes[0].solutions) == 16 and result.cost.generated_tokens == server.written


@pytest.mark.parametrize("strategy", ["beam", "critique"])
def test_flops_count_the_prompt_once(strategy):
    with stand_in(reciting("\nSo.\nThe answer is 4."), "sglang") as server:
        with Solver(base_url=server.url, verifier=longer, parameters=1000) as solver:
            flops = solver.solve("2+2?", budget=4, strategy=strategy).cost.flops
    assert flops == 2000 * (len(json.dumps(server.bodies[0]["messages"])) + server.written)


def test_a_head_trained_here_scores_a_server_that_goes_by_its_models_name(lab_model, trained, solver, write, questions):
    with stand_in(write, models=(lab_model, "other")) as server:
        with Solver(lab_model, base_url=server.url, verifier=trained("head")) as remote:
            found = remote.solve(questions[1], strategy="best-of-n", budget=8)
        with pytest.raises(InputError, match="those of other on a server differ"):
            Solver("other", base_url=server.url, verifier=trained("head"))
    encode, end = solver.backend.tokenizer.encode, (solver.backend.tokenizer.eos_token_id,)
    best = found.votes[0].solutions[0]
    steps = [step._replace(tokens=tuple(encode(step.text, add_special_tokens=False))) for step in best.steps]
    own = type(best)((*steps[:-1], steps[-1]._replace(tokens=steps[-1].tokens + end)), "finished")
    scores = solver._loop.run(solver.verifier.score(questions[1].text, own))
    assert found.cost.verifier_tokens and best.step_scores == pytest.approx(scores, abs=0.02)


def test_fit_gives_a_remote_model_a_local_verifier(lab_model, write, training_questions, questions, tmp_path):
    with stand_in(write, "openai") as server:
        with Solver(base_url=server.url, store=tmp_path / "store") as solver:
            policy = fit(
                solver, training_questions[:120], tmp_path / "fit", budget=8, base=lab_model, held_out=questions[:10]
            )
            with pytest.raises(InputError, match="needs the model's weights"):
                train_reviser(solver, training_questions, tmp_path / "reviser")
        with Solver(base_url=server.url, policy=tmp_path / "fit") as solver:
            assert "fitted policy" in solver.solve(questions[0]).note
    assert {cell["strategy"] for cell in policy.report["cells"]} == {"greedy", "majority", "best-of-n", "auto"}
    # So few questions cannot show a gain on the vote, but can show that the head tells right from wrong.
    assert Card.load(tmp_path / "fit" / "verifier").report["auc"] > 0.65


def test_the_command_needs_no_torch_for_a_remote_model():
    script = "import sys; sys.modules['torch'] = None; from mullover.cli import main; main()"
    with stand_in(reciting("The answer is 4.")) as server:
        command = [sys.executable, "-c", script, "solve", "2+2?", "--base-url", server.url, "--json"]
        assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["answer"] == "4"


@given(st.text("a \n"), st.sampled_from(["\n", "\n\n"]))
def test_steps_keep_all_the_text_and_only_the_last_may_be_blank(text, separator):
    steps = split_steps(text, separator)
    assert "".join(steps) == text and all(step.strip() and step.endswith(separator) for step in steps[:-1])


@given(st.integers(0, 1000), st.lists(st.integers(0, 50), min_size=1))
def test_shares_sum_to_the_whole(total, sizes):
    assert sum(apportion(total, sizes)) == total

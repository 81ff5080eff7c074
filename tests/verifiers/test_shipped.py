from mullover import Solution, Solver
from mullover.core.solution import Step
from mullover.equipment import SHIPPED

QUESTION = "Ida has 9 pears and eats 4. How many are left?"


def test_the_default_model_searches_out_of_the_box_and_tells_right_from_wrong():
    async def score_two(context, budget):
        scored = []
        for last in ("So she has 9 - 4 = 5 pears.\n", "So she has 9 * 4 = 31 pears.\n"):
            steps = [Step(text, tuple(solver.backend.tokenizer.encode(text))) for text in ("Ida has 9 pears.\n", last)]
            scored.append(await context.score(Solution(tuple(steps))))
        return await context.select(scored)

    with Solver(max_tokens=8) as solver:
        searched = solver.solve(QUESTION, budget=2, strategy="beam:width=4")
        fitted = solver.solve(QUESTION, budget=2)
        right, wrong = solver.solve(QUESTION, strategy=score_two).candidates
    assert searched.tree and searched.cost.verifier_tokens == 0
    assert "under a fitted policy" in fitted.note
    assert 1 - wrong.score > 5 * (1 - right.score)
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) < 5_000_000

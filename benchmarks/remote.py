"""Tokens that one llama-server generates for `auto`, and for its-hub's self-consistency, at the same accuracy.

    llama-server --model FILE.gguf --metrics --top-k 0 --top-p 1 --min-p 0 --parallel 16
    python -m benchmarks.remote QUESTION_FILE http://127.0.0.1:8080/v1 --out DIR [--policy DIR] [--limit 100]

its-hub gets our prompt, temperature and answer reader, and its unanswered samples do not vote together. It draws
--samples for each question; a smaller budget is its own vote over each disjoint subset of those. Its tokens are read
off the server's counter, and so are ours on the first call. DIR keeps both sides' samples, so the command resumes.
"""

import argparse
import asyncio
import json
import random
from pathlib import Path

import httpx2
import numpy as np
from its_hub.api import ChatMessage
from its_hub.core.algorithms.self_consistency import SelfConsistency
from its_hub.core.lms.openai_lm import OpenAICompatibleLanguageModel
from prometheus_client.parser import text_string_to_metric_families

from mullover import Question, Solver, load_questions
from mullover.answers.prompt import chat_turns
from mullover.core.hashing import digest
from mullover.stats.curves import Curve, saving
from mullover.storage.folder import SAMPLES, write_whole
from mullover.study.splits import distinct


def tokens_generated(url: str) -> float:
    families = text_string_to_metric_families(httpx2.get(url.removesuffix("/v1") + "/metrics", timeout=600).text)
    return next(s.value for family in families for s in family.samples if "tokens_predicted_total" in s.name)


async def its_hub(solver: Solver, questions: list[Question], budgets: list[int], out: Path) -> Curve:
    settings, task, (url,) = solver.settings, solver.task, solver.settings.base_url
    sampling = {"temperature": settings.temperature, "max_completion_tokens": settings.max_tokens}
    model = OpenAICompatibleLanguageModel(url, "-", settings.model, **sampling)
    voter, rows = SelfConsistency(lambda text: task.extract(text) or object()), []
    for question in questions:
        if not (path := out / f"{digest(question.text, budgets[-1])}.json").exists():
            before, messages = tokens_generated(url), [ChatMessage(**turn) for turn in chat_turns(task, question.text)]
            found = await voter.ainfer(model, messages, budgets[-1], return_response_only=False)
            write_whole(path, json.dumps([found.responses, tokens_generated(url) - before]).encode())
        responses, tokens = json.loads(path.read_bytes())
        row = []
        for budget in budgets:
            subsets = [responses[start : start + budget] for start in range(0, len(responses) - budget + 1, budget)]
            answers = [task.extract(voter._process_responses(subset)["content"] or "") for subset in subsets]
            right = np.mean([task.is_right(question.gold, answer) for answer in answers])
            row.append([right, tokens * budget / len(responses), budget])
        rows.append(row)
    await model.close()
    return Curve(*np.array(rows).transpose(2, 0, 1))


def auto(solver: Solver, questions: list[Question], budgets: list[int]) -> Curve:
    (url,), columns = solver.settings.base_url, []
    for budget in budgets:
        before, results = tokens_generated(url), solver.solve_all(questions, budget=budget)
        charged, new = sum(result.cost.generated_tokens for result in results), tokens_generated(url) - before
        print(f"auto at {budget}: {charged:,} tokens charged, of which {new:,.0f} were not stored already", flush=True)
        right = [solver.task.is_right(q.gold, result.answer) for q, result in zip(questions, results, strict=True)]
        columns.append([right, *zip(*((r.cost.generated_tokens, r.cost.generations) for r in results), strict=True)])
    return Curve(*np.array(columns, float).transpose(1, 2, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("url")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--policy")
    parser.add_argument("--store", help="by default, one in DIR")
    parser.add_argument("--samples", type=int, default=16)
    parser.add_argument("--budget", type=int, default=8, help="auto's largest")
    parser.add_argument("--max-tokens", type=int, default=512)
    parser.add_argument("--limit", type=int, default=100)
    arguments = parser.parse_args()
    questions = distinct(load_questions(arguments.file))[: arguments.limit]
    budgets = [2**power for power in range(arguments.samples.bit_length())]
    arguments.out.mkdir(parents=True, exist_ok=True)
    random.seed(0)  # its-hub breaks ties with it

    how = {"policy": arguments.policy, "store": arguments.store or arguments.out / SAMPLES}
    with Solver(base_url=arguments.url, max_tokens=arguments.max_tokens, **how) as solver:
        curves = {"its-hub": asyncio.run(its_hub(solver, questions, budgets, arguments.out))}
        curves["auto"] = auto(solver, questions, [budget for budget in budgets if budget <= arguments.budget])
    for name, curve in curves.items():
        print(name, *(f"{point['accuracy']:.1%} for {point['tokens']:.0f};" for point in curve.points()))
    found = saving(*curves.values())
    print("saving: {:.2f}x ({:.2f} to {:.2f})".format(*found) if found else "its-hub gains nothing from voting")


if __name__ == "__main__":
    main()

"""`fit`, `sweep` and `replay`."""

import json
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mullover.cli import options
from mullover.cli.options import ClusterOptions, EquipmentOptions, FileOptions, ModelOptions, with_option_groups
from mullover.cli.tables import show_cells
from mullover.cli.terminal import as_text, new_table, progress, say
from mullover.core.errors import InputError
from mullover.settings import DEFAULT_BUDGET
from mullover.storage.folder import SAMPLES
from mullover.strategies import needs, parse_strategy

if TYPE_CHECKING:
    from mullover.study.replay import Replay

SWEPT = ["majority", "best-of-n", "beam:width=4", "beam:width=sqrt", "auto"]
RATIOS = ["revise:chains=1", "revise:chains=4", "revise:chains=sqrt", "revise:chains=all"]


@with_option_groups
def fit(
    file: options.File,
    *,
    out: options.Out,
    budget: Annotated[int, Option(help="The largest budget to fit for.")] = DEFAULT_BUDGET,
    strategy: Annotated[
        list[str] | None, Option(help="A search to try in place of backtrack. Repeat for each.")
    ] = None,
    verifier: Annotated[str | None, Option(help="Keep this verifier, which must not have seen FILE.")] = None,
    verifier_url: Annotated[list[str] | None, Option(help="Where that verifier is served, if it is.")] = None,
    reviser: options.Reviser = None,
    base: Annotated[str | None, Option(help="The model that a new verifier reads with, if not --model.")] = None,
    held_out: options.HeldOut = None,
    store: options.Store = None,
    as_json: options.Json = False,
    reading: FileOptions,
    cluster: ClusterOptions,
    model: ModelOptions,
) -> None:
    """From questions with gold answers, fit a verifier and a policy for one model."""
    questions, reserved = reading.load(file), reading.load_held_out(held_out)
    served = {"verifier": verifier, "verifier_url": verifier_url} if verifier_url else {}
    with model.load(**served, **asdict(cluster), store=store or out / SAMPLES) as solver, progress() as show:
        from mullover.training.fitting import Fit

        plan = Fit(
            solver,
            questions,
            budget=budget,
            searches=strategy,
            verifier=verifier,
            reviser=reviser,
            base=base,
            held_out=reserved,
        )
        if seconds := plan.seconds():
            say(f"This will take roughly {timedelta(seconds=round(seconds))}.", stderr=True)
        policy = plan.run(out, show)
    if as_json:
        print(json.dumps(policy.report))
        return
    say(f"On {policy.report['questions']:,} held-out questions:")
    show_cells(policy.report["cells"])
    say(f"auto draws by: {'; '.join(map(str, policy.arms))}")
    say(f"Calibration error of its confidence: {policy.report['calibration_error']:.3f}")
    say(f"Use it with --policy {as_text(str(out))}")


@with_option_groups
def sweep(
    file: options.File,
    *,
    out: options.Out,
    strategy: Annotated[
        list[str] | None,
        Option(help=f"Repeat for each; beam@4,16 has its own budgets. By default: {' '.join(SWEPT)}, and ratios."),
    ] = None,
    budget: Annotated[list[str] | None, Option(help="Repeat, or join with commas. By default: 1,4,16.")] = None,
    difficulty_samples: Annotated[int, Option(help="For each question. The paper uses 2,048.")] = 64,
    store: options.Store = None,
    as_json: options.Json = False,
    reading: FileOptions,
    equipment: EquipmentOptions,
    cluster: ClusterOptions,
    model: ModelOptions,
) -> None:
    """Run strategies by budgets, and score the paper's policy over them."""
    from mullover.study.sweep import sweep as run_sweep

    budgets, questions = _budgets(",".join(budget or ["1,4,16"])), reading.load(file)
    named = [entry.partition("@") for entry in strategy or SWEPT]
    chosen = [(parse_strategy(name), _budgets(own) if own else budgets) for name, _, own in named]
    with model.load(**asdict(equipment), **asdict(cluster), store=store or out / SAMPLES) as solver, progress() as show:
        if not strategy and solver.reviser:
            chosen += [(parse_strategy(ratio), budgets) for ratio in RATIOS]
        if not strategy and solver.verifier is None:
            chosen = [one for one in chosen if not needs(one[0], "verifier")]
        if not strategy and solver.backend.lacks("steps"):
            chosen = [one for one in chosen if not needs(one[0], "steps")]
        how = {"strategies": chosen, "budgets": budgets, "difficulty_samples": difficulty_samples}
        summary = run_sweep(solver, questions, out, on_progress=show, **how)  # type: ignore[arg-type]
    if as_json:
        print(json.dumps(summary))
    else:
        policies = [row for found in summary["policies"].values() for row in found["free"] + found["charged"]]
        show_cells(summary["cells"] + policies)


def _budgets(text: str) -> list[int]:
    try:
        return [int(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"budgets are whole numbers, not {text!r}") from None


def replay(
    pool: Annotated[str, Argument(help="A pool, a run's folder, or search-and-learn's output.")],
    budget: Annotated[int, Option(help="The most samples that a rule may draw.")] = 64,
    task: Annotated[str, Option(help="How to compare the answers of a run.")] = "math",
    seed: Annotated[int, Option(min=0, help="Of the orders and the folds.")] = 0,
    as_json: options.Json = False,
) -> None:
    """Compare selection and stopping rules on recorded samples, with no model."""
    from mullover.answers.tasks import load_task
    from mullover.files.pools import load_pool
    from mullover.study.replay import replay as run_replay

    recorded = load_pool(pool)
    found = run_replay(recorded, load_task(task).same, budget=budget, seed=seed)
    if (fewest := min(map(len, recorded.samples))) < min(budget, max(map(len, recorded.samples))):
        say(f"A question has only {fewest} samples, so no rule draws more.", stderr=True)
    if recorded.tokens_estimated:
        say("Some samples have no token count, so it is estimated from their text.", stderr=True)
    if as_json:
        curves = {name: curve.points() for name, curve in found.curves.items()}
        savings = {name: saving and saving._asdict() for name, saving in found.savings.items()}
        print(
            json.dumps({"questions": len(recorded.golds), "curves": curves, "savings": savings, "brier": found.brier})
        )
    else:
        _show_replay(found)


def _show_replay(found: "Replay") -> None:
    majority = found.curves["majority"].points()
    costs = [point["tokens"] for n, point in enumerate(majority, 1) if n & (n - 1) == 0 or n == len(majority)]
    table = new_table("Tokens", *found.curves)
    for cost in costs:
        table.add_row(f"{cost:,.0f}", *(f"{curve.accuracy_at(cost):.1%}" for curve in found.curves.values()))
    say(table)
    for name, saving in found.savings.items():
        amount = "{:.2f}x ({:.2f} to {:.2f})".format(*saving) if saving else "nothing to measure: no gain is reached"
        say(f"auto's saving on {name}: {amount}")

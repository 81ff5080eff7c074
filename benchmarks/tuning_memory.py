"""The peak memory and the time of tuning adapters on the default model: `python -m benchmarks.tuning_memory`.

The 32 texts are random tokens in the shape of a reviser's: shared worked examples, a question, 0 to 4 earlier attempts,
and the attempt to learn.
"""

import resource
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.memory import MAXRSS_UNIT
from benchmarks.workload import timed
from mullover.settings import DEFAULT_MODEL, Settings
from mullover.training.language import LanguageObjective
from mullover.training.loop import fit
from mullover.training.packs import Text
from mullover.training.recipe import WriterRecipe


def random_texts(rng: Random) -> list[Text]:
    def tokens(fewest: int, most: int, times: int = 1) -> tuple[int, ...]:
        return tuple(rng.choices(range(100, 40_000), k=times * rng.randint(fewest, most)))

    examples = tokens(230, 230)
    questions = [examples + tokens(30, 60) for _ in range(8)]
    contexts = [question + tokens(50, 110, rng.randint(0, 4)) for question in questions * 4]
    return [Text(context + tokens(50, 110), len(context)) for context in contexts]


def main() -> None:
    recipe, texts = WriterRecipe(epochs=1), random_texts(Random(0))
    objective = LanguageObjective(Settings(model=DEFAULT_MODEL, device="cpu"), [None], recipe.lora)
    with TemporaryDirectory() as folder:
        how = {"seed": 0, "checkpoint": Path(folder, "checkpoint")}
        seconds, _ = timed(lambda: fit(objective, texts, texts[:1], recipe.optimization(), **how))
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_UNIT / 1e9:.1f} GB, {seconds:.0f} s")


if __name__ == "__main__":
    main()

"""Time fine-tuning on mullover's loop and on TRL's SFTTrainer, with the same tokens and settings.

    pip install trl==1.21.0
    python -m benchmarks.training QUESTION_FILE [--model M --limit 32]

Each question gives one text: the task's prompt and one sample, as `train distill` would learn it, or the same after 0
to 4 other samples, as `train reviser` would. Both sides train rank-16 adapters on every linear layer for one epoch, in
float32 with fused AdamW, with the loss on the last solution only. TRL gets the tokens ready made, no gradient
checkpointing, its default loss, and small micro-batches, which waste least on padding.
Loading is off the clock; mullover's time includes its validation passes.
"""

import argparse
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from datasets import Dataset
from transformers import AutoModelForCausalLM
from trl import SFTConfig, SFTTrainer

from mullover import Solver, load_questions
from mullover.training.language import LanguageObjective, text_of
from mullover.training.loop import BETAS, fit, tunable
from mullover.training.packs import Text
from mullover.training.recipe import WriterRecipe
from mullover.training.trajectories import trajectories

RECIPE = WriterRecipe(epochs=1)
SETTINGS = RECIPE.optimization()


def ours(solver: Solver, texts: list[Text], folder: str) -> float:
    objective, started = (
        LanguageObjective(solver.settings, solver.backend.engine.model.windows, RECIPE.lora),
        time.perf_counter(),
    )
    fit(objective, texts, [Text(texts[0].tokens[-16:], 8)], SETTINGS, seed=0, checkpoint=Path(folder, "checkpoint"))
    return time.perf_counter() - started


def trl(solver: Solver, texts: list[Text], folder: str, micro_batch: int) -> float:
    rows = [{"input_ids": tokens, "labels": (-100,) * first + tokens[first:]} for tokens, first in texts]
    config = SFTConfig(
        folder,
        num_train_epochs=SETTINGS.epochs,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=SETTINGS.batch // micro_batch,
        learning_rate=SETTINGS.learning_rate,
        adam_beta2=BETAS[1],
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=solver.backend.engine.model.device.type == "cpu",
        max_length=None,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    network = tunable(solver.settings.model, solver.settings.device, AutoModelForCausalLM, RECIPE.lora, 0)
    trainer = SFTTrainer(
        network, config, train_dataset=Dataset.from_list(rows), processing_class=solver.backend.tokenizer
    )
    started = time.perf_counter()
    trainer.train()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--limit", type=int, default=32)
    parser.add_argument("--micro-batch", type=int, default=2, help="TRL's. On a CPU, 16 took twice as long as 2")
    arguments = parser.parse_args()

    questions = [question.text for question in load_questions(arguments.file, limit=arguments.limit)]
    with Solver(arguments.model, max_tokens=96) as solver, TemporaryDirectory() as folder:
        samples = [result.candidates[0] for result in solver.solve_all(questions, budget=1, strategy="majority")]
        revisions = trajectories(samples, samples, Random(0))  # only their lengths matter here
        for name, solutions in {"distillation": samples, "revisions": revisions}.items():
            texts = [text_of(solver.backend, *pair) for pair in zip(questions, solutions, strict=True)]
            tokens = sum(len(text.tokens) for text in texts)
            own, peer = ours(solver, texts, folder), trl(solver, texts, folder, arguments.micro_batch)
            print(
                f"{name}, {tokens} tokens: {tokens / own:.0f} a second against {tokens / peer:.0f}, {peer / own:.2f}x"
            )


if __name__ == "__main__":
    main()

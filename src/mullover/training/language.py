"""Next-token loss on chosen solutions: what a reviser and a distilled model are trained by."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from mullover.backends.embedded.checkpoint import load_tokenizer, saving
from mullover.backends.embedded.proposer import EmbeddedProposer, embedded
from mullover.core.hashing import stream
from mullover.core.solution import Solution
from mullover.settings import Settings
from mullover.solver import Solver
from mullover.storage.folder import drafted
from mullover.training.loop import Status, fit, tunable
from mullover.training.packs import Pack, Text, group
from mullover.training.recipe import WriterRecipe

FEWEST_EXAMPLES = 16


def text_of(proposer: EmbeddedProposer, question: str, solution: Solution) -> Text:
    """The very tokens that the proposer would read and write."""
    before = proposer.prompter.before(question.strip(), solution.earlier)
    return Text(before + solution.tokens, len(before))


def tune(
    solver: Solver,
    recipe: WriterRecipe,
    training: Sequence[Text],
    validation: Sequence[Text],
    out: Path,
    checkpoint: Path,
    on_step: Callable[[Status], None],
    *,
    merged: bool,
) -> None:
    """Train a copy of the solver's model into the folder `out`, which appears only when it is whole."""
    solver.between_passes(solver.backend.scheduler.clear)  # training needs the memory
    seed, settings = solver.settings.seed, recipe.optimization()
    with torch.random.fork_rng():
        torch.manual_seed(stream(seed, "initial weights"))
        windows = embedded(solver.backend, "training").engine.model.windows
        objective = LanguageObjective(solver.settings, windows, recipe.lora, settings.dropout)
    fit(objective, training, validation, settings, seed=seed, checkpoint=checkpoint, on_step=on_step)
    with drafted(out) as draft:
        objective.save(draft, merged=merged)
        checkpoint.unlink(missing_ok=True)  # before the folder appears, or a later round could resume from it


def training_flops(proposer: EmbeddedProposer, texts: Sequence[Text], recipe: WriterRecipe) -> float:
    """Batched much as the loop does. The backward pass costs two forward ones, or one where the weights are frozen."""
    model, settings, forward = proposer.engine.model, recipe.optimization(), 0
    batches = math.ceil(len(texts) / settings.batch)
    for start in range(batches):
        for portion in group(texts[start::batches], model.config.hidden_size):
            forward += sum(map(model.tariff.flops, Pack.of(portion).positions))
    forward += model.tariff.per_output * sum(len(text.tokens) - text.first_target for text in texts)
    return forward * (2 if recipe.lora else 3) * settings.epochs


class LanguageObjective:
    """A copy of the proposer to train. Each text's loss is the mean over its targets."""

    def __init__(self, settings: Settings, windows: Sequence[int | None], lora: int | None, dropout: float = 0) -> None:
        self.twin = partial(LanguageObjective, settings, windows, lora, dropout)
        self._name, self._windows, self._adapted = settings.model, windows, bool(lora)
        self.network = tunable(settings.model, settings.device, AutoModelForCausalLM, lora, dropout)

    def portions(self, texts: Sequence[Text]) -> Iterator[Sequence[Text]]:
        return group(texts, self.network.config.get_text_config().hidden_size)

    def losses(self, texts: Sequence[Text]) -> Tensor:
        pack, device = Pack.of(texts), self.network.device
        predicting = [
            node for text, path in zip(texts, pack.paths, strict=True) for node in path[text.first_target - 1 :]
        ]
        read, rows = torch.tensor(predicting, device=device).unique(return_inverse=True)
        logits = self.network(
            input_ids=torch.tensor([pack.tokens], device=device),
            position_ids=torch.tensor([pack.positions], device=device),
            attention_mask=self._mask(pack),
            logits_to_keep=read,
            use_cache=False,
        ).logits[0]
        targets = torch.tensor([token for text in texts for token in text.tokens[text.first_target :]], device=device)
        lengths = torch.tensor([len(text.tokens) - text.first_target for text in texts], device=device)
        return torch.segment_reduce(-logits.float().log_softmax(-1)[rows, targets], "mean", lengths=lengths)

    def save(self, folder: Path, *, merged: bool) -> None:
        """Adapters as a PEFT folder, unless `merged`. It stays in float32: bfloat16 would round most changes away."""
        with saving(folder):
            if self._adapted and not merged:
                self.network.save_pretrained(folder, save_embedding_layers=False)
            else:
                whole = self.network.merge_and_unload() if self._adapted else self.network
                whole.save_pretrained(folder)
            load_tokenizer(self._name).save_pretrained(folder)

    def _mask(self, pack: Pack) -> Tensor | dict[str, Tensor]:
        """Added to attention's scores. A model with two kinds of layer takes one for each."""
        masks = {}
        for window in set(self._windows):
            sees = torch.from_numpy(pack.sees(window)).to(self.network.device)[None, None]
            masks["sliding_attention" if window else "full_attention"] = torch.where(sees, 0.0, -torch.inf)
        return masks if len(masks) > 1 else masks.popitem()[1]

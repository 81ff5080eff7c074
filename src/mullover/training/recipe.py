from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from mullover.settings import DEFAULT_BUDGET, MAX_BUDGET, Checked


class Optimization(Checked):
    epochs: PositiveInt
    learning_rate: PositiveFloat
    batch: PositiveInt = 128
    weight_decay: float = 0.0
    dropout: float = 0.05


# A fine-tune follows the paper's appendix. Adapters and the head start from nothing, so they take larger steps.
FINE_TUNE = Optimization(epochs=2, learning_rate=3e-5)
LORA = Optimization(epochs=2, learning_rate=3e-4)
HEAD = Optimization(epochs=8, learning_rate=6e-4, weight_decay=0.1, dropout=0.3)
# A head on a real model has far more inputs than questions, and must be held back harder.
WIDE_HEAD, WIDE = Optimization(epochs=16, learning_rate=2e-3, weight_decay=3.0, dropout=0.7), 2048


# The paper's reviser is a fine-tune at these settings. Adapters see far less data, so they take more and larger steps.
WRITER, WRITER_LORA = (
    Optimization(epochs=2, learning_rate=1e-5),
    Optimization(epochs=2, learning_rate=5e-4, batch=16, dropout=0),
)


class Tuning(Checked):
    """Unset values take the defaults of what is trained."""

    epochs: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    batch: PositiveInt | None = None

    def _over(self, defaults: Optimization) -> Optimization:
        return defaults.model_copy(update=self.model_dump(include=set(Tuning.model_fields), exclude_none=True))


class VerifierTuning(Tuning):
    lora: PositiveInt | None = None  # the rank


class WriterRecipe(Tuning):
    lora: NonNegativeInt = 16  # the rank; 0 trains all the weights

    def optimization(self) -> Optimization:
        return self._over(WRITER_LORA if self.lora else WRITER)


class ReviserRecipe(WriterRecipe):
    samples: Annotated[int, Field(ge=2, le=MAX_BUDGET)] = 64
    data_temperature: Annotated[float, Field(gt=0, le=100)] = 1.0
    keep: PositiveInt | None = None  # the most right samples of one question to train on
    confirm: Annotated[float, Field(ge=0, le=1)] = 0  # the share that is also taught after a right attempt
    kind: Literal["head", "orm"] = "head"  # of its verifier
    judge: VerifierTuning | None = None  # how that is trained
    chain: Annotated[int, Field(ge=2, le=MAX_BUDGET)] = 8  # attempts a question, for the verifier and the report


class DistillRecipe(WriterRecipe):
    budget: Annotated[int, Field(ge=1, le=MAX_BUDGET)] = DEFAULT_BUDGET
    rounds: PositiveInt = 1
    keep: PositiveInt = 4  # the most solutions of one question to train on
    confidence: Annotated[float, Field(ge=0, le=1)] = 0.8  # what an answer needs, where there is no gold
    missed_only: bool = False  # leave out the questions with golds that one greedy pass gets right already


class Recipe(VerifierTuning):
    """How to label and train a verifier."""

    kind: Literal["head", "prm", "orm"] = "head"
    samples: PositiveInt = 16
    rollouts: NonNegativeInt = 0
    held_out_samples: PositiveInt = 16
    base: str | None = None  # the model to fine-tune, or whose states the head reads; by default the proposer

    def optimization(self, head_inputs: int = 0) -> Optimization:
        head = WIDE_HEAD if head_inputs >= WIDE else HEAD
        return self._over(head if self.kind == "head" else LORA if self.lora else FINE_TUNE)

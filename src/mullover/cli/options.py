"""Each option has one spelling, in every command that takes it."""

import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, is_dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from mullover.cli.terminal import working
from mullover.core.errors import InputError
from mullover.core.question import Question
from mullover.settings import DEFAULT_MODEL, Settings
from mullover.strategies import BUILT_IN, Auto

if TYPE_CHECKING:
    from mullover.solver import Solver

DEFAULTS = Settings.model_construct()

File = Annotated[str, Argument(help="JSONL, JSON, CSV, TSV, Parquet, or a Hugging Face data set's name.")]
Out = Annotated[Path, Option(help="The folder to write. The same command again resumes it.")]
OptionalOut = Annotated[
    Path | None, Option(help="The folder to write; by default, one under runs/. The same command again resumes it.")
]
Store = Annotated[Path | None, Option(help="A sample store to share between folders. By default, one in --out.")]
Budget = Annotated[int, Option(help="Generations for a question: a ceiling, or under a policy the mean of a file.")]
Strategy = Annotated[str, Option(help=f"{', '.join(BUILT_IN)}. Settings follow a colon, as in beam:width=4.")]
Verifier = Annotated[
    str | None, Option(help="A trained verifier's folder, or a public PRM. The default model comes with one.")
]
Reviser = Annotated[Path | None, Option(help="A folder that `train reviser` wrote.")]
HeldOut = Annotated[str | None, Option(help="A file to report on. By default, a part of FILE is kept for that.")]
Confidence = Annotated[float | None, Option(help="auto stops at this confidence, from 0 to 1.")]
MaxSeconds = Annotated[float | None, Option(help="auto starts no round that would pass this time.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def _of_model(text: str) -> Any:
    return Option(help=text, rich_help_panel="Model")


def _of_server(text: str) -> Any:
    return Option(help=text, rich_help_panel="A model on a server")


def _of_helpers(text: str) -> Any:
    return Option(help=text, rich_help_panel="Verifier, policy and other models")


def _of_training(text: str) -> Any:
    return Option(help=text, rich_help_panel="Training")


def _of_file(text: str) -> Any:
    return Option(help=text, rich_help_panel="File")


@dataclass(frozen=True)
class ModelOptions:
    model: Annotated[str | None, _of_model(f"A hub name, folder or served name. By default, {DEFAULT_MODEL}.")] = None
    task: Annotated[str, _of_model("math, choice, text, or a TOML file with your own prompt.")] = "math"
    seed: Annotated[int, _of_model("The same seed gives the same samples.")] = DEFAULTS.seed
    temperature: Annotated[float, _of_model("Of sampling.")] = DEFAULTS.temperature
    top_p: Annotated[float, _of_model("Sample only from this much of the probability.")] = DEFAULTS.top_p
    max_tokens: Annotated[int, _of_model("A solution is cut off at this length.")] = DEFAULTS.max_tokens
    device: Annotated[str, _of_model("auto, cpu, cuda or cuda:N.")] = DEFAULTS.device
    precision: Annotated[str, _of_model("auto, float64, float32 or bfloat16.")] = DEFAULTS.precision
    cache_gb: Annotated[float | None, _of_model("The cap on each model's KV cache.")] = DEFAULTS.cache_gb
    base_url: Annotated[list[str] | None, _of_server("OpenAI-compatible. Repeat it to share the load.")] = None
    concurrency: Annotated[int | None, _of_server("The most requests at once, for each URL.")] = None
    timeout: Annotated[float, _of_server("Seconds for one request, before it is tried again.")] = DEFAULTS.timeout
    parameters: Annotated[float | None, _of_server("The model's size, such as 7e9, to count FLOPs.")] = None

    def load(self, **more: Any) -> "Solver":
        with working("Connecting" if self.base_url else f"Loading {self.model or DEFAULT_MODEL}"), _for_good():
            from mullover.solver import Solver

            return Solver(**asdict(self), **more)


@dataclass(frozen=True)
class EquipmentOptions:
    verifier: Annotated[str | None, _of_helpers("A trained folder or a public PRM. The default model has one.")] = None
    verifier_url: Annotated[list[str] | None, _of_helpers("Where vLLM or SGLang serves that public PRM.")] = None
    policy: Annotated[Path | None, _of_helpers("A folder that `fit` wrote: a verifier, and a policy for auto.")] = None
    reviser: Annotated[Path | None, _of_helpers("A folder that `train reviser` wrote.")] = None
    fallback: Annotated[str | None, _of_helpers("A larger model, for questions that auto finds hopeless.")] = None
    fallback_url: Annotated[list[str] | None, _of_helpers("Where that model is served, if not loaded here.")] = None
    fallback_parameters: Annotated[float | None, _of_helpers("Its size, if its server does not tell.")] = None

    def check_used_by(self, strategy: object) -> None:
        if (self.fallback or self.fallback_url) and not isinstance(strategy, Auto):
            raise InputError(f"only auto turns to --fallback, and the strategy is {strategy}")


@dataclass(frozen=True)
class ClusterOptions:
    workers: Annotated[int | None, Option(help="Ray workers, each with the model.", rich_help_panel="Ray")] = None
    ray_address: Annotated[str | None, Option(help="A cluster to join, or auto.", rich_help_panel="Ray")] = None


@dataclass(frozen=True)
class FileOptions:
    limit: Annotated[int | None, _of_file("Take only the first so many.")] = None
    question_column: Annotated[str | None, _of_file("Its name; nested as a.b, joined as A+B.")] = None
    gold_column: Annotated[str | None, _of_file("The column of right answers.")] = None
    id_column: Annotated[str | None, _of_file("The column of ids.")] = None
    split: Annotated[str | None, _of_file("A data set's split.")] = None

    def load(self, file: str) -> list[Question]:
        from mullover.files.questions import load_questions

        columns = {"question": self.question_column, "gold": self.gold_column, "id": self.id_column}
        return load_questions(file, **columns, split=self.split, limit=self.limit)

    def load_held_out(self, file: str | None) -> list[Question] | None:
        return replace(self, limit=None).load(file) if file else None


@dataclass(frozen=True)
class TuningOptions:
    epochs: Annotated[int | None, _of_training("Passes over the examples.")] = None
    learning_rate: Annotated[float | None, _of_training("At its peak.")] = None
    batch: Annotated[int | None, _of_training("Solutions in each training step.")] = None


@contextmanager
def _for_good() -> Iterator[None]:
    """Loading makes a million objects that last until exit. The garbage collector need never look at them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class Command(TyperCommand):
    """Plain help, with the options under their headings. Typer's own draws them with rich, which is slow to load."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            usual = f"{parameter.param_type_name.title()}s"
            if record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or usual, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each field of a dataclass parameter as an option, and hand the command the dataclass."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(group := parameter.annotation):
            groups[name] = group
        flat += inspect.signature(group).parameters.values() if name in groups else [parameter]

    @wraps(command)
    def gathered(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in group.__dataclass_fields__})
        command(**values)

    gathered.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathered

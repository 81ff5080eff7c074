import json
from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from mullover.core.errors import InputError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_BUDGET = 16
MAX_BUDGET = 65_536

Progress = Callable[[str, int, int], None]  # the stage, how much of it is done, and its size


def check_budget(budget: int, name: str = "the budget") -> None:
    if not isinstance(budget, Integral) or not 1 <= budget <= MAX_BUDGET:
        raise InputError(f"{name} must be a whole number from 1 to {MAX_BUDGET:,}, not {budget!r}")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


class Checked(BaseModel):
    """Frozen values whose mistakes read as one line."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, values: object, source: str = "") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            where = [source, *(str(part) for part in problem["loc"][:1])]
            raise InputError(": ".join([*filter(None, where), problem["msg"]])) from None

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.of(read_json(path), str(path))


class Versioned(Checked):
    """A file that users keep."""

    version: int = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        values, known = read_json(path), cls.model_fields["version"].default
        if isinstance(values, dict) and values.get("version") != known:
            raise InputError(f"{path} has format version {values.get('version')}; this mullover reads {known}")
        return cls.of(values, str(path))


class Settings(Checked):
    """How a model is loaded and sampled."""

    model: str = ""  # the default one, or a server's only one
    base_url: tuple[str, ...] = ()
    concurrency: int | None = Field(default=None, ge=1, le=1024)  # for each URL
    timeout: float = Field(default=600, gt=0)  # seconds, for one request
    parameters: float | None = Field(default=None, ge=1000)  # of a server's model
    device: str = "auto"
    precision: Literal["auto", "float64", "float32", "bfloat16"] = "auto"
    cache_gb: float | None = Field(default=None, gt=0)
    temperature: float = Field(default=0.7, ge=0, le=100)
    top_p: float = Field(default=1.0, gt=0, le=1)
    max_tokens: int = Field(default=512, ge=1)
    seed: int = 0

    @field_validator("base_url", mode="before")
    @classmethod
    def _one_or_several(cls, urls: object) -> object:
        return urls.replace(",", " ").split() or [urls] if isinstance(urls, str) else urls or ()

    def for_another(self, model: str, base_url: object = (), parameters: float | None = None) -> Self:
        """The same device and sampling, for a second model."""
        return self.of(self.model_dump() | {"model": model, "base_url": base_url, "parameters": parameters})

    @property
    def sampling(self) -> dict[str, float]:
        return self.model_dump(include={"temperature", "top_p"})

    @property
    def cache_bytes(self) -> int | None:
        return None if self.cache_gb is None else max(1, int(self.cache_gb * 2**30))

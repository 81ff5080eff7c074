"""Single tensors out of a checkpoint's safetensors files."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor
from transformers.utils import (
    SAFE_WEIGHTS_INDEX_NAME,
    SAFE_WEIGHTS_NAME,
    WEIGHTS_INDEX_NAME,
    WEIGHTS_NAME,
    cached_file,
    has_file,
)

from mullover.backends.embedded.checkpoint import locate


class SavedTensors:
    """Nothing is fetched until it is asked for. Failures are ValueErrors and OSErrors, for `reading` to report."""

    def __init__(self, name: str) -> None:
        self._name = locate(name)

    def __contains__(self, key: str) -> bool:
        return key in self._files

    def read(self, key: str, rows: Sequence[int] | None = None) -> Tensor:
        if key not in self:
            raise ValueError(f"it has no weights for {key}")
        if (path := self._fetch(self._files[key])) is None:
            raise ValueError(f"its file {self._files[key]} is missing")
        with safe_open(path, "pt") as file:
            if rows is None:
                return file.get_tensor(key)
            table = file.get_slice(key)
            if max(rows) >= table.get_shape()[0]:
                raise ValueError(f"its tokenizer has tokens that {key} lacks")
            return torch.cat([table[row : row + 1] for row in rows])

    @cached_property
    def _files(self) -> dict[str, str]:
        if path := self._fetch(SAFE_WEIGHTS_NAME):
            with safe_open(path, "pt") as file:
                return dict.fromkeys(file.keys(), SAFE_WEIGHTS_NAME)
        if path := self._fetch(SAFE_WEIGHTS_INDEX_NAME):
            match json.loads(Path(path).read_bytes()):
                case {"weight_map": dict(files)}:
                    return files
            raise ValueError(f"its {SAFE_WEIGHTS_INDEX_NAME} has no weight map")
        if has_file(self._name, WEIGHTS_NAME) or has_file(self._name, WEIGHTS_INDEX_NAME):
            raise ValueError(
                "its weights are pickled (.bin), and mullover never loads a pickle; "
                "convert them to safetensors (see docs/public-prms.md) and pass that folder"
            )
        raise ValueError("no safetensors weights were found")

    def _fetch(self, filename: str) -> str | None:
        return cached_file(self._name, filename, _raise_exceptions_for_missing_entries=False)

"""Hugging Face checkpoints, loaded without pickles and without their own code."""

import hashlib
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import CONFIG_NAME, logging

from mullover.core.errors import InputError

HUB_SECONDS = 5


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if {"cuda": "cuda:0"}.get(name, name) not in present:
        raise InputError(f"there is no device {name!r} here; use auto or one of: {', '.join(present)}")
    return torch.device(name)


def locate(name: str) -> str:
    return name if Path(name).is_dir() else _on_the_hub(name)


@cache
def _on_the_hub(name: str) -> str:
    """With no network, the folder of an earlier download: the hub's client would retry each file for half a minute."""
    try:
        get_hf_file_metadata(hf_hub_url(name, CONFIG_NAME), timeout=HUB_SECONDS)
    except HFValidationError:
        raise ValueError("no such folder") from None
    except Exception as error:  # its HTTP library differs between releases
        if isinstance(config := try_to_load_from_cache(name, CONFIG_NAME), str):
            return str(Path(config).parent)
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            raise ValueError("no such folder, and the hub has no such model, or wants `hf auth login`") from None
        raise ValueError(f"no such folder or download, and the hub cannot be reached: {error}") from None
    return name


def load_config(name: str) -> Any:
    with reading(name):
        return AutoConfig.from_pretrained(locate(name), trust_remote_code=False)


def load_tokenizer(name: str) -> Any:
    with reading(name):
        return AutoTokenizer.from_pretrained(locate(name), trust_remote_code=False)


def load_network(name: str, device: str, precision: str, kind: Any = AutoModelForCausalLM, **options: Any) -> Any:
    """`auto` precision is float32 on a CPU, where it is exact and fastest, and the checkpoint's own on a GPU."""
    target = choose_device(device)
    dtype = "float32" if precision == "auto" and target.type == "cpu" else precision
    with reading(name):
        network, report = kind.from_pretrained(
            locate(name),
            dtype=dtype,
            device_map=target,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            **options,
        )
    if missing := report["missing_keys"]:  # transformers would fill them with random numbers
        raise InputError(f"cannot load {name}: it has no weights for {min(missing)}")
    return network.eval().requires_grad_(False)


def fingerprint(weights: Iterable[torch.Tensor]) -> str:
    """Names the weights themselves, so a copied or renamed model is the same and a retrained one is not."""
    hashed = hashlib.sha256()
    for parameter in weights:
        values = parameter.detach().flatten()
        sample = values[:: max(1, len(values) // 4096) | 1].bfloat16()  # the same in every precision we load
        hashed.update(sample.float().cpu().numpy().tobytes())
    return hashed.hexdigest()[:32]


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a failure to load `name` into one line."""
    try:
        with quiet():
            yield
    except Exception as error:  # a bad checkpoint fails in a dozen libraries, each with errors of its own
        cause = textwrap.shorten(str(error), 300, placeholder=" ...")
        if "custom code" in cause:
            cause = "it needs its own code, which mullover never runs; serve it elsewhere and use --base-url"
        raise InputError(f"cannot load {name}: {cause}") from error


@contextmanager
def saving(folder: Path) -> Iterator[None]:
    """safetensors and tokenizers each tell of a full disk with an error of their own."""
    try:
        with quiet():
            yield
    except Exception as error:
        raise OSError(f"cannot write to {folder}: {error}") from error


@contextmanager
def quiet() -> Iterator[None]:
    """Keep transformers' load reports and bars off the terminal. Downloads still show theirs."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    previous_hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **{**options, "disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(previous_hook)

"""Time repeated sampling on mullover, on transformers and on llama.cpp.

    pip install llama-cpp-python gguf      # built from source, so for this CPU
    python -m benchmarks.engine QUESTION_FILE

There are two cases: the first question alone, then all questions. Every contender gets the same weights, prompt
tokens, temperature, stops and thread count. Each is loaded and warmed up off the clock, and starts each case with
an empty KV cache. Their random draws differ, so the speed-up is also given per generated token. The count takes in
each sample's end token, and counts equal samples apart.

  mullover         `Solver.solve_all` with the strategy `majority`, answer extraction and the vote included.
  generate         one call a question, with its samples as the batch.
  generate-shared  the same, but the prompt is read once and its cache repeated. Not run unless named.
  generate_batch   transformers' continuous batching, with all samples in one call. Not run unless named.
  llama.cpp        f16 weights and KV cache, checked against transformers first; see peers/llama.py. CPU only.
                   The --llama options take several values, and every combination is run.

The share of peak is our useful FLOPs a second over the best rate of one large product (peak.py). Useful
FLOPs are the ledger's: two for each weight that a distinct token meets, its attention, and the head where it is
read. The ledger also charges tokens that the engine never runs, such as each sample's last; these are taken off.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, Qwen2Config

from benchmarks.peak import peak_flops
from benchmarks.peers.generate import generate, generate_batch
from benchmarks.workload import Workload, apart, timed, workload_parser
from mullover import Cost
from mullover.backends.embedded.checkpoint import load_network, load_tokenizer, quiet

PEERS = ("llama.cpp", "generate", "generate-shared", "generate_batch")
QWEN_1_5B = {
    "vocab_size": 151936,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
}

Sampler = Callable[[Sequence[str]], int]  # samples these questions from an empty cache; returns the new tokens


class Timing(NamedTuple):
    seconds: float
    tokens: int


def time_ours(workload: Workload, questions: Sequence[str]) -> tuple[Timing, float]:
    """Also the useful FLOPs."""
    with workload.solver() as solver:
        seconds, results = timed(lambda: solver.solve_all(questions, budget=workload.samples, strategy="majority"))
    cost, engine = sum((result.cost for result in results), Cost()), solver.backend.engine
    never_run = max(0, cost.proposer_tokens - engine.tokens_computed)
    tokens = sum(len(candidate.tokens) for result in results for candidate in result.candidates)
    return Timing(seconds, tokens), cost.flops - never_run * engine.model.tariff.flops(workload.longest_path)


def peers(workload: Workload, arguments: argparse.Namespace) -> Iterator[tuple[str, Sampler]]:
    """Each lives until the next is asked for."""
    if not arguments.peers:
        return
    network = load_network(workload.model, workload.device, workload.precision)
    for name in arguments.peers:
        if name == "generate_batch":
            yield name, partial(generate_batch, network, workload)
        elif name != "llama.cpp":
            yield name, partial(sample_generate, network, workload, name == "generate-shared")
        elif workload.device == "cpu":
            from benchmarks.peers.llama import Tuning, checked_llama  # optional packages

            for parallel, flash, batch in product(arguments.llama_rows, arguments.llama_flash, arguments.llama_batch):
                with checked_llama(network, workload, Tuning(parallel, flash == "on", batch)) as llama:
                    yield name, partial(sample_llama, llama, workload)


def sample_generate(network: Any, workload: Workload, share_prompt: bool, questions: Sequence[str]) -> int:
    return sum(generate(network, workload, question, share_prompt=share_prompt) for question in questions)


def sample_llama(llama: Any, workload: Workload, questions: Sequence[str]) -> int:
    llama.clear()
    llama.write(rows := [workload.row(question) for question in questions for _ in range(workload.samples)])
    return sum(len(row.written) for row in rows)


def with_random_weights(model: str, device: str, folder: str) -> str:
    tokenizer = load_tokenizer(model)
    config = Qwen2Config(**QWEN_1_5B, eos_token_id=tokenizer.eos_token_id)
    with quiet(), torch.device(device):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def show(name: str, questions: Sequence[str], timing: Timing, remark: str) -> None:
    case = f"{len(questions)} question{'s' * (len(questions) > 1)}"
    print(f"{name:16} {case:13} {timing.seconds:8.2f} s {timing.tokens:7} tokens   {remark}", flush=True)


def compare(workload: Workload, arguments: argparse.Namespace) -> None:
    print(f"{workload}\n{workload.samples} samples a question, {torch.get_num_threads()} threads")
    peak, kernel = apart(lambda: peak_flops(workload.device, getattr(torch, workload.precision)))
    print(f"peak: {peak / 1e9:.0f} GFLOPS ({kernel})\n", flush=True)
    cases = [workload.questions[:count] for count in sorted({1, len(workload.questions)})]

    time_ours(workload, cases[0])  # the warm-up
    ours = []
    for questions in cases:
        timing, flops = time_ours(workload, questions)
        ours.append(timing)
        rate = flops / timing.seconds
        show("mullover", questions, timing, f"{rate / 1e9:.0f} GFLOPS, {rate / peak:.0%} of peak")

    for name, sample in peers(workload, arguments):
        sample(cases[0])  # as long as ours: on a GPU, each new length of cache costs time once
        for questions, our in zip(cases, ours, strict=True):
            their = Timing(*timed(partial(sample, questions)))
            speed_up = their.seconds / our.seconds
            per_token = speed_up * our.tokens / their.tokens
            show(name, questions, their, f"our speed-up: {speed_up:.2f}x in seconds, {per_token:.2f}x per token")


def main(words: Sequence[str] | None = None) -> None:
    parser = workload_parser(__doc__, questions=16, max_tokens=40)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS[:2], help="default: llama.cpp generate")
    parser.add_argument("--device", default="cpu", help="cpu (default), cuda or cuda:N")
    parser.add_argument("--precision", default="float32", choices=("float32", "bfloat16"), help="default: float32")
    parser.add_argument("--random-weights", action="store_true", help="in Qwen2.5-1.5B's shape; --model lends tokens")
    parser.add_argument("--llama-rows", nargs="+", type=int, default=[64], help="parallel sequences (default: 64)")
    parser.add_argument("--llama-flash", nargs="+", choices=("on", "off"), default=["on"], help="default: on")
    parser.add_argument("--llama-batch", nargs="+", type=int, default=[512], help="tokens a pass (default: 512)")
    arguments = parser.parse_args(words)
    torch.manual_seed(0)
    with TemporaryDirectory() as folder:
        if arguments.random_weights:
            print(f"random weights in the shape of Qwen2.5-1.5B, with the tokenizer of {arguments.model}")
            arguments.model = with_random_weights(arguments.model, arguments.device, folder)
        compare(Workload(arguments, arguments.device, arguments.precision), arguments)


if __name__ == "__main__":
    main()

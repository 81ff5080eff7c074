"""`mullover serve` under load: its throughput beside `mullover run`'s, and its memory over many requests.

    python -m benchmarks.serving throughput FILE [--limit 48] [MODEL OPTIONS]
    python -m benchmarks.serving memory FILE [--limit 1000] [MODEL OPTIONS]

Sixteen official clients ask at once, from another process on the same cores. Loading is off both clocks. In the memory
run every question is new, and one client in four leaves as soon as its reply has begun. Give that run a --cache-gb
that it fills early, since the KV cache grows up to its cap by design.
"""

import argparse
import asyncio
import json
import subprocess
import tempfile
import time

import openai
import psutil

from benchmarks.workload import MULLOVER
from mullover import load_questions
from mullover.core.concurrency import for_each
from tests.loopback import running

CLIENTS = 16


async def ask_all(
    address: str, questions: list[str], leaving_every: int = 0, clients: int = CLIENTS, **extra: object
) -> int:
    """The tokens that the replies were charged for writing."""
    written = 0

    async def ask(numbered: tuple[int, str]) -> None:
        nonlocal written
        request = {"model": "mullover", "messages": [{"role": "user", "content": numbered[1]}], "extra_body": extra}
        if leaving_every and numbered[0] % leaving_every == 0:
            async with await client.chat.completions.create(**request, stream=True) as stream:
                await anext(stream)
        else:
            reply = await client.chat.completions.create(**request)
            written += reply.usage.completion_tokens

    async with openai.AsyncOpenAI(base_url=f"{address}/v1", api_key="-", timeout=3600, max_retries=0) as client:
        await for_each(enumerate(questions), ask, at_once=clients)
    return written


def throughput(file: str, questions: list[str], options: list[str]) -> None:
    with tempfile.TemporaryDirectory() as out:
        command = [*MULLOVER, "run", file, "--limit", str(len(questions)), "--out", out, "--json", *options]
        cost = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["cost"]
    with running(*MULLOVER, "serve", *options) as (address, _):
        started = time.perf_counter()
        written = asyncio.run(ask_all(address, questions))
        seconds = time.perf_counter() - started
    print(f"run: {cost['seconds']:.1f} s, {cost['generated_tokens']:,} tokens written")
    print(f"serve: {seconds:.1f} s, {written:,} tokens written; {cost['seconds'] / seconds:.0%} of run's throughput")


def memory(questions: list[str], options: list[str]) -> None:
    with running(*MULLOVER, "serve", *options) as (address, process):
        size = len(questions) // 10
        for done in range(size, len(questions) + 1, size):
            asyncio.run(ask_all(address, questions[done - size : done], leaving_every=4))
            print(f"after {done:,} requests: {psutil.Process(process.pid).memory_info().rss / 1e6:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["throughput", "memory"])
    parser.add_argument("file")
    parser.add_argument("--limit", type=int)
    arguments, options = parser.parse_known_args()
    limit = arguments.limit or {"throughput": 48, "memory": 1000}[arguments.measure]
    questions = [question.text for question in load_questions(arguments.file, limit=limit)]
    if arguments.measure == "throughput":
        throughput(arguments.file, questions, options)
    else:
        memory(questions, options)


if __name__ == "__main__":
    main()

"""transformers' `generate`, one call a question, and its `generate_batch`, one call for all."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache, GenerationConfig
from transformers.generation.continuous_batching.utils import WorkloadHints

from benchmarks.workload import Workload


@torch.inference_mode()
def generate(network: Any, workload: Workload, question: str, *, share_prompt: bool) -> int:
    """Sample one question and count the new tokens. `share_prompt` reads the prompt once, not once a sample."""
    prompt = torch.tensor([workload.prompter.encode(question)], device=network.device)
    cache = None
    if share_prompt:
        cache = DynamicCache(config=network.config)
        network.base_model(input_ids=prompt[:, :-1], past_key_values=cache, use_cache=True)
        cache.batch_repeat_interleave(workload.samples)
    prompts, ends = prompt.repeat(workload.samples, 1), sorted(workload.rules.end_tokens)
    stop = {"stop_strings": workload.rules.stop, "tokenizer": workload.tokenizer} if workload.rules.stop else {}
    output = network.generate(
        input_ids=prompts,
        attention_mask=torch.ones_like(prompts),
        past_key_values=cache,
        **_sampling(workload),
        **stop,
    )
    ended = torch.isin(output[:, prompt.shape[1] :], prompt.new_tensor(ends))
    return int((ended.cumsum(1) - ended.long() == 0).sum())  # up to and with each row's first end token


def generate_batch(network: Any, workload: Workload, questions: Sequence[str]) -> int:
    """Its forks share each question's prompt. It has no stop strings, so it suits only a chat model."""
    prompts = [list(workload.prompter.encode(question)) for question in questions]
    config = GenerationConfig(num_return_sequences=workload.samples, **_sampling(workload))
    wanted, outputs = len(prompts) * workload.samples, []
    hints = WorkloadHints(
        max_prompt_length=max(map(len, prompts)), max_generated_length=config.max_new_tokens, num_requests=wanted
    )
    # The manager behind `generate_batch`, which in transformers 5.17 writes the forks and does not return them.
    with network.continuous_batching_context_manager(config, workload_hints=hints) as manager:
        manager.add_requests(prompts, max_new_tokens=config.max_new_tokens)
        while len(outputs) < wanted:
            if (output := manager.get_result(timeout=1)) and not output.error:
                outputs.append(output)
            elif output or not manager.is_running():  # it only logs a failure
                raise SystemExit("generate_batch lost some samples")
    return sum(len(output.generated_tokens) for output in outputs)


def _sampling(workload: Workload) -> dict[str, Any]:
    ends = sorted(workload.rules.end_tokens)
    return {
        "max_new_tokens": workload.max_tokens,
        "eos_token_id": ends,
        "pad_token_id": ends[0],
        "do_sample": True,
        "temperature": workload.temperature,
        "top_k": 0,  # these three override the defaults of transformers and of the checkpoint
        "top_p": 1.0,
        "repetition_penalty": 1.0,
    }

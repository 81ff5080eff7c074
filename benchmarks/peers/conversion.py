"""A transformers Llama as an f16 GGUF file, for llama.cpp: `python -m benchmarks.peers.conversion MODEL FILE`."""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer


def convert(model: str, path: Path) -> None:
    write_gguf(
        AutoModelForCausalLM.from_pretrained(model).requires_grad_(False), path, AutoTokenizer.from_pretrained(model)
    )


def write_gguf(network: Any, path: Path, tokenizer: Any = None) -> None:
    """With no tokenizer, llama.cpp must be given token ids."""
    config = network.config
    if config.model_type != "llama" or config.rope_parameters["rope_type"] != "default":
        raise SystemExit("only Llama models with unscaled rotary positions are converted for llama.cpp")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    if tokenizer is None:
        writer.add_tokenizer_model("none")
    else:
        _add_vocabulary(writer, tokenizer)
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in network.named_parameters():  # a tied head is left out, and llama.cpp ties it again
        if ".q_proj." in name or ".k_proj." in name:
            weight = _interleaved(weight, config.head_dim)
        stored = weight.half() if weight.ndim == 2 else weight.float()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: Any) -> None:
    """A byte-level BPE that splits text as SmolLM2's does."""
    tokens, controls = tokenizer.convert_ids_to_tokens(range(len(tokenizer))), tokenizer.added_tokens_decoder
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in controls else gguf.TokenType.NORMAL for n in range(len(tokens))]
    )
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)


def _interleaved(weight: Tensor, head_dim: int) -> Tensor:
    """transformers rotates the two halves of a head against each other; llama.cpp rotates neighbours."""
    return weight.unflatten(0, (-1, 2, head_dim // 2)).transpose(1, 2).reshape(weight.shape)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))

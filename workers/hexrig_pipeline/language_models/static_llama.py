"""Puts the weights of a Hugging Face model of the Llama family into ExecuTorch's own static model for QNN."""

import importlib
import importlib.util
import re
import sys
from typing import Any

import torch

from hexrig_pipeline.case.case_file import CaseError
from hexrig_pipeline.qnn import backend

PACKAGE = backend.LLAMA_EXAMPLE
MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3")
RENAMED = {
    r"^model\.": "",
    r"^embed_tokens": "tok_embeddings",
    r"^lm_head": "output",
    r"self_attn\.([qkvo])_proj": r"attention.w\1",
    r"self_attn\.([qk])_norm": r"attention.\1_norm_fn",
    r"mlp\.gate_proj": "feed_forward.w1",
    r"mlp\.down_proj": "feed_forward.w2",
    r"mlp\.up_proj": "feed_forward.w3",
    r"input_layernorm": "attention_norm",
    r"post_attention_layernorm": "ffn_norm",
}


def static_llama(source: Any, context: int) -> torch.nn.Module:
    """Gives the static model with the source's weights, and with convolutions for its linear layers, as upstream.

    It takes tokens, a mask, positions, each layer's keys and then each layer's values. It gives logits, and the new
    keys and values.
    """
    config, state = source.config, source.state_dict()
    if config.model_type not in MODEL_TYPES:
        raise CaseError(f"llama() takes models of the types {', '.join(MODEL_TYPES)}, but this is {config.model_type}")
    arguments = backend.ModelArgs(
        dim=config.hidden_size,
        hidden_dim=config.intermediate_size,
        n_layers=config.num_hidden_layers,
        n_heads=config.num_attention_heads,
        n_kv_heads=config.num_key_value_heads,
        head_dim=getattr(config, "head_dim", None),
        vocab_size=config.vocab_size,
        norm_eps=config.rms_norm_eps,
        attention_qkv_bias=any(name.endswith("q_proj.bias") for name in state),
        use_qk_norm=any(name.endswith("q_norm.weight") for name in state),
        qk_norm_before_rope=True,
        max_seq_len=context,
        max_context_len=context,
        use_kv_cache=True,
        use_hf_rope=True,
    )
    with torch.device("meta"):
        model: Any = _static_models().LlamaModel(arguments)
    model.load_state_dict({_renamed(name): weight for name, weight in state.items()}, assign=True)
    # The source knows how it scales its rotary embedding.
    tables = source.model.rotary_emb(torch.zeros(1), torch.arange(context)[None])
    model.freqs_cos, model.freqs_sin = (table[0].chunk(2, -1)[0].contiguous() for table in tables)
    for layer in model.layers:
        layer.attention.prepare_attention_conv()
        layer.feed_forward.prepare_feedforward_conv()
    with torch.device("meta"):
        converted: torch.nn.Module = backend.convert_linear_to_conv2d(model)
    return converted.eval()


def _renamed(name: str) -> str:
    for pattern, replacement in RENAMED.items():
        name = re.sub(pattern, replacement, name)
    return name


def _static_models() -> Any:
    if PACKAGE not in sys.modules:
        # The package's own __init__ imports torchtune, which the models do not need.
        if (spec := importlib.util.find_spec(PACKAGE)) is None:
            raise CaseError(f"llama() needs {PACKAGE}, which this build of ExecuTorch lacks")
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{PACKAGE}.model.static_llama")

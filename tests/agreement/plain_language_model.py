"""Measures a Llama model's perplexity on the HTP emulator with plain ExecuTorch, to check hexrig's figure.

It shares only the two texts with hexrig. It has one method, which takes 14 tokens at a time, and float caches that this
script updates. QNN_SDK_ROOT and LD_LIBRARY_PATH must name an SDK.
"""

import argparse
import importlib
import sys
import types
from pathlib import Path

import torch
import transformers
from executorch.backends.qualcomm.quantizer.quantizer import QnnQuantizer, QuantDtype
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils import utils as qnn
from executorch.examples.models.llama.model_args import ModelArgs
from executorch.runtime import Runtime
from torchao.quantization.pt2e import MinMaxObserver
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from hexrig_pipeline.language_models.texts import CALIBRATION_TEXT, TEXT

STEP, TOKENS = 14, 280
PACKAGE = "executorch.examples.qualcomm.oss_scripts.llama"


def static_model(source):
    # The package's own __init__ needs torchtune.
    stand_in = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    stand_in.__path__ = [str(Path(qnn.__file__).parents[3].joinpath(*PACKAGE.split(".")[1:]))]
    config = source.config
    args = ModelArgs(
        dim=config.hidden_size,
        hidden_dim=config.intermediate_size,
        n_layers=config.num_hidden_layers,
        n_heads=config.num_attention_heads,
        n_kv_heads=config.num_key_value_heads,
        vocab_size=config.vocab_size,
        norm_eps=config.rms_norm_eps,
        rope_freq_base=config.rope_parameters["rope_theta"],
        max_context_len=TOKENS,
        use_kv_cache=True,
        use_hf_rope=True,
    )
    model = importlib.import_module(f"{PACKAGE}.model.static_llama").LlamaModel(args, ar_len=STEP)
    model.tok_embeddings.weight, model.output.weight = source.model.embed_tokens.weight, source.lm_head.weight
    model.norm.weight = source.model.norm.weight
    for ours, theirs in zip(model.layers, source.model.layers, strict=True):
        for letter in "qkvo":
            getattr(ours.attention, f"w{letter}").weight = getattr(theirs.self_attn, f"{letter}_proj").weight
        for number, name in enumerate(("gate", "down", "up"), 1):
            getattr(ours.feed_forward, f"w{number}").weight = getattr(theirs.mlp, f"{name}_proj").weight
        ours.attention_norm.weight = theirs.input_layernorm.weight
        ours.ffn_norm.weight = theirs.post_attention_layernorm.weight
        ours.attention.prepare_attention_conv()
        ours.feed_forward.prepare_feedforward_conv()
    return qnn.convert_linear_to_conv2d(model).eval()


def empty_caches(config):
    heads, width, layers = config.num_key_value_heads, config.head_dim, range(config.num_hidden_layers)
    keys = [torch.zeros(1, heads, width, TOKENS - STEP) for _ in layers]
    return keys, [torch.zeros(1, heads, TOKENS - STEP, width) for _ in layers]


def arguments(tokens, at, keys, values):
    mask = torch.full((1, STEP, TOKENS), -255.0)
    mask[:, :, :at] = 0
    mask[:, :, -STEP:] = torch.full((STEP, STEP), -255.0).triu(1)
    positions = torch.arange(at, at + STEP, dtype=torch.int32)[None]
    return torch.tensor([tokens[at : at + STEP]], dtype=torch.int32), mask, positions, *keys, *values


def logits_of(step, tokens, config):
    keys, values = empty_caches(config)
    rows = []
    for at in range(0, TOKENS, STEP):
        logits, *new = torch.utils._pytree.tree_leaves(step(*arguments(tokens, at, keys, values)))
        rows.append(logits[0].clone())
        if at + STEP < TOKENS:
            for key, value, new_key, new_value in zip(keys, values, new, new[len(keys) :], strict=False):
                key[..., at : at + STEP], value[:, :, at : at + STEP] = new_key, new_value
    return torch.cat(rows)


def tell(name, logits, tokens):
    loss = torch.nn.functional.cross_entropy(logits.double(), torch.tensor(tokens[1 : TOKENS + 1]))
    print(f"perplexity of {name}: {loss.exp():.4f}", flush=True)


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    name = parser.parse_args().model
    source = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer, config = transformers.AutoTokenizer.from_pretrained(name), source.config
    text, calibration = (tokenizer(each).input_ids for each in (TEXT, CALIBRATION_TEXT))
    tell("transformers", source(torch.tensor([text[:TOKENS]])).logits[0], text)

    example = arguments(text, 0, *empty_caches(config))
    quantizer = QnnQuantizer(soc_model=QcomChipset.SM8650)
    quantizer.set_default_quant_config(QuantDtype.use_16a8w, is_conv_per_channel=True, act_observer=MinMaxObserver)
    graph = prepare_pt2e(torch.export.export(static_model(source), example, strict=True).module(), quantizer)
    del source
    for start in range(0, len(calibration) - TOKENS + 1, TOKENS):
        logits_of(graph, calibration[start:], config)
    graph = convert_pt2e(graph)
    tell("the quantized graph", logits_of(graph, text, config), text)

    spec = qnn.generate_qnn_executorch_compiler_spec(QcomChipset.SM8650, qnn.generate_htp_compiler_spec(use_fp16=False))
    buffer = qnn.to_edge_transform_and_lower_to_qnn(graph, example, spec).to_executorch().buffer
    program = Runtime.get().load_program(buffer)
    method = program.load_method("forward")
    tell("the program", logits_of(lambda *inputs: method.execute(inputs), text, config), text)


if __name__ == "__main__":
    main()

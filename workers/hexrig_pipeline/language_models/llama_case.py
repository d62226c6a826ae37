"""Gives the hooks of a case file for a model of the Llama family, from its name on the Hugging Face Hub."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import transformers

from hexrig_pipeline import metrics
from hexrig_pipeline.case.case_file import CaseError
from hexrig_pipeline.case.scripted_cases import KEEPS_INPUTS
from hexrig_pipeline.language_models import texts
from hexrig_pipeline.language_models.decoding import DECODE, PREFILL, Decoder
from hexrig_pipeline.language_models.static_llama import static_llama
from hexrig_pipeline.process.memory import cell_memory
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.reference.distance import sqnr_db
from hexrig_pipeline.scripts import Cache, Script, follow

FORCED_STEPS = 8
"""So many of the text's tokens are read one at a time, so that decoding is judged even where greedy texts part."""
SAME_MODEL_DB = 60.0
# A float32, and a byte or more in each of the two methods.
LEAST_BYTES_OF_PARAMETER = 6


def llama(
    name: str,
    context: int = 288,
    recipe: dict[str, Any] | None = None,
    *,
    chunk: int = 16,
    layers: int | None = None,
    shards: int = 1,
    quantized_cache: bool = True,
    greedy_tokens: int = 16,
    text: str = texts.TEXT,
    calibration_text: str = texts.CALIBRATION_TEXT,
    prompt: str = texts.PROMPT,
) -> dict[str, Callable[..., Any]]:
    """Gives a case file's hooks, for `globals().update(...)`. docs/language-models.md says what each argument does."""
    if not 1 < chunk <= context // 2 or chunk + FORCED_STEPS > context:
        raise CaseError(
            f"llama(): a chunk has 2 tokens or more, and half the context at most; {chunk} won't do for {context}"
        )
    case = _Llama(name, context, chunk, layers, quantized_cache, greedy_tokens, text, calibration_text, prompt)

    def quantizer_options(precision: str) -> dict[str, Any]:
        # Upstream's recipes keep the whole range, and never give the last layer's weights only 4 bits.
        rules = ["output:16a8w"] if precision.startswith("16a4w") else []
        return {"observer": "minmax", "module_precisions": rules} | (recipe or {})

    def lowering_options() -> dict[str, Any]:
        return _sharding(case.config.num_hidden_layers, shards)

    setattr(lowering_options, KEEPS_INPUTS, True)
    return {
        "Model": case.methods,
        "script": case.script,
        "calibration": case.calibration,
        "labels": case.labels,
        "metric": _metric,
        "decode": lambda tokens: case.tokenizer.decode(tokens),
        "quantizer_options": quantizer_options,
        "lowering_options": lowering_options,
    }


@dataclass
class _Llama:
    name: str
    context: int
    chunk: int
    layers: int | None
    quantized_cache: bool
    greedy_tokens: int
    text: str
    calibration_text: str
    prompt: str

    @cached_property
    def config(self) -> Any:
        config = transformers.AutoConfig.from_pretrained(self.name)
        if self.layers is not None and not 0 < self.layers <= config.num_hidden_layers:
            raise CaseError(f"llama(): {self.name} has {config.num_hidden_layers} layers, not {self.layers}")
        config.num_hidden_layers = self.layers or config.num_hidden_layers
        if kinds := getattr(config, "layer_types", None):
            config.layer_types = kinds[: config.num_hidden_layers]
        return config

    @cached_property
    def tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self.name)

    def methods(self) -> dict[str, torch.nn.Module]:
        with torch.device("meta"):
            count = transformers.AutoModelForCausalLM.from_config(copy.deepcopy(self.config)).num_parameters()
        cell_memory.require(f"{self.name}, with {count:,} parameters,", LEAST_BYTES_OF_PARAMETER * count)
        source = transformers.AutoModelForCausalLM.from_pretrained(self.name, config=self.config, dtype=torch.float32)
        model = static_llama(source, self.context)
        tokens = self._measured[: min(2 * self.chunk, len(self._measured))]
        calls = list(self._decoder().prefills(tokens))
        with torch.no_grad():
            wanted = source(torch.tensor([tokens])).logits
            steps = follow(Script(calls), lambda _, inputs: torch.utils._pytree.tree_leaves(model(*inputs)))
            given = torch.cat([step.outputs[0] for step in steps], 1)[:, : len(tokens)]
        if (figure := sqnr_db(wanted, given)) < SAME_MODEL_DB:
            raise CaseError(f"llama(): ExecuTorch's static model is not {self.name}; its logits are at {figure:.1f} dB")
        return {PREFILL: model, DECODE: model}

    def script(self) -> Script:
        decoder, tokens, prompt = self._decoder(), self._measured[:-1], self.tokenizer(self.prompt).input_ids
        if not 0 < len(prompt) <= self.context - max(self.greedy_tokens, self.context % self.chunk):
            room = f"a context of {self.context} with {self.greedy_tokens} greedy tokens"
            raise CaseError(f"llama(): the prompt has {len(prompt)} tokens, which do not fit {room}")
        prefilled = len(tokens) - FORCED_STEPS
        forced = [*decoder.prefills(tokens[:prefilled]), *decoder.steps(tokens, prefilled)]
        calls = [*forced, *decoder.prefills(prompt)]
        return Script([*calls, *decoder.greedy(len(calls) - 1, len(prompt), self.greedy_tokens)], len(forced))

    def labels(self) -> list[Sequence[int] | None]:
        following, prefilled = self._measured[1:], len(self._measured) - 1 - FORCED_STEPS
        chunks = [following[at : at + self.chunk] for at in range(0, prefilled, self.chunk)]
        labels = [*chunks, *([token] for token in following[prefilled:])]
        return [*labels, *[None] * (len(self.script().calls) - len(labels))]

    def calibration(self) -> Script:
        decoder, tokens = self._decoder(), self.tokenizer(self.calibration_text).input_ids
        window = self.context - self.context % self.chunk
        return Script([call for at in range(0, len(tokens), window) for call in decoder.prefills(tokens[at:][:window])])

    @cached_property
    def _measured(self) -> list[int]:
        """Gives as much of the text as fills whole chunks and the forced steps, with the token that follows."""
        tokens: list[int] = self.tokenizer(self.text).input_ids
        chunks = (min(len(tokens) - 1, self.context) - FORCED_STEPS) // self.chunk
        if chunks < 1:
            raise CaseError(f"llama(): the text has {len(tokens)} tokens, and needs {self.chunk + FORCED_STEPS + 1}")
        return tokens[: chunks * self.chunk + FORCED_STEPS + 1]

    def _decoder(self) -> Decoder:
        config = self.config
        heads = config.num_key_value_heads
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        layouts = ((torch.zeros(1, heads, width, self.context), 3), (torch.zeros(1, heads, self.context, width), 2))
        caches = [Cache(*layout, self.quantized_cache) for layout in layouts for _ in range(config.num_hidden_layers)]
        return Decoder(caches, self.context, self.chunk)


def _metric(outputs: Sequence[Any], labels: Sequence[Any]) -> dict[str, float]:
    forced = [(output[0], label) for output, label in zip(outputs, labels, strict=True) if label is not None]
    return {"perplexity": metrics.perplexity(*zip(*forced, strict=True))}


def _sharding(layers: int, shards: int) -> dict[str, Any]:
    if shards == 1:
        return {}
    if not 1 < shards <= layers:
        raise CaseError(f"llama(): {layers} layers can't be cut into {shards} shards")
    # Importing it defines the op between shards.

    manager = backend.get_qnn_pass_manager_cls()
    passes, order = manager.get_capture_program_passes(), manager.get_passes_dependency_for_capture_program()
    split, passes[split] = backend.get_split_graph_pass(layers, shards)
    order[split], order[backend.TagQuantIO] = [backend.FoldQDQ], [*order.get(backend.TagQuantIO, ()), split]
    return {"passes_job": passes, "dep_table": order, "skip_node_op_set": {"llama.fallback.default"}}

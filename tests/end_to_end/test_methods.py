"""Several methods, scripts of calls and language models, through the real compiler and emulator."""

import json
import subprocess
import sys

import httpx
import numpy as np
import pytest

from hexrig.findings import TriageRequest
from tests.end_to_end.fixtures import TOKEN
from tests.end_to_end.test_triage import with_sdk
from tests.end_to_end.test_triage_faults import given
from tests.service.fixtures import bearer
from tests.waiting import wait_for

pytestmark = pytest.mark.real

HEAD = """import torch
from hexrig_pipeline.scripts import Best, Cache, Cached, Call, Earlier, Script, Write

class Sum(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(1, 4))

    def forward(self, x):
        return self.total.add_(x) * 2

X = torch.tensor([[1.0, 4, 3, 2]])
"""
COUNTING = """
class Next(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding.from_pretrained(torch.eye(4).roll(1, 1) * 4)

    def forward(self, token, past):
        scores = self.table(token)
        return scores + past.mean(1, keepdim=True) / 8, scores * 2

def Model():
    return {"first": Sum(), "next": Next()}

def script():
    past, calls = Cache(torch.zeros(1, 5, 4), 1), [Call("first", [X]), Call("first", [Earlier(0)])]
    for step in range(3):
        calls.append(Call("next", [Best(step + 1, dtype=torch.int32), Cached(past, 4)], [Write(1, past, step)]))
    return calls

def decode(tokens):
    return "".join("a<cd"[token] for token in tokens)
"""
SMALL_LLAMA = """import transformers
from hexrig_pipeline.language_models import llama

sizes = dict(hidden_size=64, intermediate_size=128, num_attention_heads=2, num_key_value_heads=1, head_dim=32)
sizes |= dict(vocab_size=384, num_hidden_layers=3)
config = transformers.AutoConfig.for_model("{kind}", initializer_range=0.1, **sizes)
transformers.AutoModelForCausalLM.from_config(config).save_pretrained("small")
transformers.ByT5Tokenizer().save_pretrained("small")
texts = dict(text="Seven swans swam over the silent sea.", calibration_text="Six geese came across the shallow bay.")
globals().update(llama("small", 24, chunk=8, greedy_tokens=2, prompt="Five", {arguments}**texts))
"""
# The real backend then gives QNN a wrong epsilon for one norm of one layer.
BROKEN_NORM = """
from executorch.backends.qualcomm.builders import node_visitor_manager

RmsNormVisitor = node_visitor_manager._node_visitor_dict["aten.rms_norm.default"]
usual = RmsNormVisitor.define_node

def define_node(builder, node, wrappers):
    if "layers.1.ffn_norm" in str(node.meta.get("nn_module_stack")):
        node.args = (*node.args[:3], 0.5)
    return usual(builder, node, wrappers)

RmsNormVisitor.define_node = define_node
"""
MAKE_PROGRAM = """
import numpy, torch
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils import utils as qnn

rows = torch.randn(4, 8)
modules = {"prefill": torch.nn.ReLU(), "decode": torch.nn.Sigmoid(), "twin": torch.nn.Tanh()}
inputs = {"prefill": (rows,), "decode": (rows[:1].clone(),), "twin": (rows,)}
spec = qnn.generate_qnn_executorch_compiler_spec(QcomChipset.SM8650, qnn.generate_htp_compiler_spec(use_fp16=True))
program = qnn.to_edge_transform_and_lower_to_qnn(modules, inputs, spec, {"get_size": 8}).to_executorch().buffer
for name, x, y in (("one-row", rows[:1], rows[:1].sigmoid()), ("four-rows", rows, rows.tanh())):
    open(f"{name}.pte", "wb").write(program)
    numpy.savez(f"{name}.inputs.npz", x)
    numpy.savez(f"{name}.outputs.npz", y)
"""


def small_llama(name, kind="llama", arguments="", after=""):
    return {"id": name, "source": SMALL_LLAMA.format(kind=kind, arguments=arguments) + after}


def test_two_methods_are_judged_apart_and_the_emulator_is_not_blamed_for_shared_weights(lab):
    recipes = [{"precision": "fp16"}, {"precision": "8a8w"}, {"precision": "8a8w", "share_weights": True}]
    results = {each.recipe: each for each in lab.run(given("two-methods"), precisions=None, recipes=recipes)}
    for result in (results["fp16"], results["8a8w"]):
        verdicts = {name: each.verdict for name, each in result.methods.items()}
        assert (result.verdict, verdicts) == ("pass", {"prefill_forward": "pass", "kv_forward": "pass"}), result.summary
    assert results["8a8w[share_weights=true]"].verdict == "unsupported"


def test_script_feeds_outputs_best_tokens_caches_and_buffers(lab):
    allowed = '\nexpect = {"cpu_ops": ["aten.add.Tensor", "aten.copy_"]}'
    (result,) = lab.run({"id": "counting", "source": HEAD + COUNTING + allowed}, precisions=["fp16"])
    assert result.verdict == "pass", result.summary
    generation = result.accuracy.generation
    assert (generation.program.tokens, generation.program.text, generation.departs_at) == ((1, 2, 3), "<cd", None)
    arrays = lab.client.tensors(result.id)
    assert np.allclose(arrays.program[1][0], [[12, 30, 24, 18]])
    # The first two calls of `next` have written 8 into the cache, at the tokens 2 and 3.
    assert np.allclose(arrays.program[4][0], [[[4, 0, 0.25, 0.25]]])
    assert "greedy tokens (3): '<cd'" in lab.hexrig("jobs", "wait", result.job).stdout
    page = httpx.get(f"{lab.url}/ui/results/{result.id}", headers=bearer(TOKEN)).text
    assert ("&lt;cd" in page, "3 of 3" in page) == (True, True)


BAD_SCRIPTS = {
    "unknown-method": ("{'a': Sum()}", "[Call('b', [X])]", "call 0 is of 'b', but the methods are a"),
    "idle-method": ("{'a': Sum(), 'b': Sum()}", "[Call('a', [X])]", "nothing calls the method b"),
    "later-call": ("Sum()", "[Call('forward', [Earlier(0)])]", "no output of an earlier call"),
    "no-such-output": ("Sum()", "[Call('forward', [X]), Call('forward', [Earlier(0, 1)])]", "which has none such"),
    "two-sizes": ("Sum()", "[Call('forward', [X]), Call('forward', [X[0]])]", "a method has one size"),
    "past-the-cache": ("Sum()", "[Call('forward', [X], [Write(0, Cache(X, 0), 1)])]", "does not fit at entry 1"),
    "shared-state": ("dict.fromkeys('ab', Sum())", "[Call('a', [X]), Call('b', [X])]", "share the buffer total"),
}


def test_script_that_no_program_could_follow_is_invalid_and_says_why(lab):
    cases = [
        {"id": name, "source": f"{HEAD}\nModel = lambda: {model}\nscript = lambda: {script}"}
        for name, (model, script, _) in BAD_SCRIPTS.items()
    ]
    found = {each.case: (each.verdict, each.summary) for each in lab.run(*cases)}
    for name, (_, _, reason) in BAD_SCRIPTS.items():
        assert (found[name][0], reason in found[name][1]) == ("invalid", True), found[name]


def test_ready_program_runs_the_method_that_is_named_or_the_only_one_that_fits(lab, tmp_path):
    subprocess.run([sys.executable, "-c", MAKE_PROGRAM], cwd=tmp_path, env=with_sdk("2.51.0"), check=True)

    def run(name, *more):
        done = lab.hexrig("run", tmp_path / name, *more, "--precision", "fp16", "--sdk", "2.51.0", "--json", "-")
        (result,) = json.loads(done.stdout)["results"]
        return result["verdict"], result["summary"]

    assert run("one-row.pte")[0] == run("four-rows.pte", "--method", "twin")[0] == "pass"
    assert run("four-rows.pte", "--method", "prefill")[0] == "mismatch"
    assert "it has the methods decode, prefill, twin; pick one with --method" in run("four-rows.pte")[1]


def test_model_that_is_too_large_is_refused_from_its_sizes_alone(lab):
    source = """import transformers
from hexrig_pipeline.language_models import llama

transformers.LlamaConfig().save_pretrained("no-weights")
globals().update(llama("no-weights"))
"""
    (result,) = lab.run({"id": "seven-billion", "source": source}, precisions=["16a8w"])
    assert result.verdict == "invalid"
    assert "6,738,415,616 parameters, needs at least 38557 MB, over the limit of 8192 MB" in result.summary


def test_sharded_model_of_another_family_runs_with_float_caches(lab):
    case = small_llama("sharded", "qwen3", "shards=3, quantized_cache=False, ")
    (result,) = lab.run(case, precisions=["16a8w"])
    assert result.verdict == "pass", result.summary
    assert [(each.delegation.partitions, each.delegation.cpu_ops) for each in result.methods.values()] == [(3, ())] * 2
    perplexity, generation = result.accuracy.metrics["perplexity"], result.accuracy.generation
    assert perplexity.program == pytest.approx(perplexity.quantized, rel=0.01)
    assert generation.program.tokens == generation.quantized.tokens


def test_fault_in_one_layer_of_the_backend_is_a_mismatch_that_a_triage_traces_to_its_node(lab):
    cases = small_llama("healthy"), small_llama("broken", after=BROKEN_NORM)
    results = {each.case: each for each in lab.run(*cases, precisions=["16a8w"])}
    healthy, broken = results["healthy"], results["broken"]
    assert (healthy.verdict, broken.verdict) == ("pass", "mismatch"), healthy.summary
    perplexity = healthy.accuracy.metrics["perplexity"]
    assert perplexity.program == pytest.approx(perplexity.quantized, rel=0.01)
    assert broken.onset.place == "call 0 (prefill_forward), between layers.1.attention and layers.2.attention"

    triage = lab.client.start_triage(broken.id, TriageRequest(only_locate=True))
    wait_for(lambda: lab.client.triage(triage.id).state.has_ended, "the triage")
    found = lab.client.triage(triage.id)
    assert found.location, found.location_note
    assert [node.module for node in found.location.nodes if node.is_bad] == ["layers.1.ffn_norm"]
    assert broken.onset.place in found.conclusion.evidence[0]

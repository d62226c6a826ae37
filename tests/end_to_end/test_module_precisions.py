"""A precision by module and ops on the CPU, with the real quantizer, compiler and emulator."""

import pytest

from tests.end_to_end.fixtures import case
from tests.end_to_end.test_triage import run_scripts, unpacked_repro

pytestmark = pytest.mark.real

BLOCK = """
class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.act = torch.nn.Linear(16, 16), torch.nn.SiLU()

    def forward(self, x):
        return x + self.act(self.fc(x))
"""
# The argument that is no tensor makes hexrig wrap the model, whose own module has the wrapper's name for it.
NET = case(
    "net",
    "return self.inner(x).tanh() * gain",
    "(torch.randn(4, 16), 2)",
    "self.inner = torch.nn.Sequential(Block(), Block(), Block())",
    arguments="x, gain",
    before=BLOCK,
)
RULES = ["inner.1.*:16a8w", "inner.1.fc:16a4w", "*.2/aten.add:16a8w"]
MIXED = {"precision": "8a8w", "module_precisions": RULES, "cpu_ops": ["aten.tanh", "inner.0/aten.add"]}


def test_rules_give_the_same_program_on_both_paths_and_in_the_repro(lab, tmp_path):
    fast, plain = (lab.run(NET, precisions=None, recipes=[MIXED], plain=each, fresh=True)[0] for each in (False, True))
    on_cpu = [(each.module, each.op) for each in fast.delegation.cpu_nodes]
    assert (fast.verdict, on_cpu) == ("pass", [("inner.0", "aten.add.Tensor"), (".", "aten.tanh.default")]), (
        fast.summary
    )
    assert {each.module: each.summary for each in fast.bits.modules} == {
        "inner.1": "activations 16, weights 4",
        "inner.2/*": "activations 16",
    }
    (compiled, ran), (compiled_plainly, ran_plainly) = (lab.attempts(each) for each in (fast, plain))
    assert (compiled.observation.shared_lowering, compiled_plainly.observation.shared_lowering) == (True, False)
    assert (ran.observation.outputs, fast.bits) == (ran_plainly.observation.outputs, plain.bits)

    folder = unpacked_repro(lab, fast.id, tmp_path)
    # The script's own program must give the bytes that the cell's gave.
    check = "(HERE / 'own.raw').write_bytes(next(emulator_outputs(program, 'forward'))[0].numpy().tobytes())\n    "
    script = (folder / "repro.py").read_text()
    (folder / "repro.py").write_text(script.replace('print("OK")', f'{check}print("OK")'))
    [(status, log)] = run_scripts("2.51.0", folder)
    assert status == 0, log
    assert (folder / "own.raw").read_bytes() == (folder / "observed/output_0_0.raw").read_bytes()


def test_rule_or_op_that_names_nothing_says_what_is_near(lab):
    options = [
        {"module_precisions": ["1.fc:float"]},
        {"module_precisions": ["inner.0/aten.mul:float"]},
        {"cpu_ops": ["aten.tanhh"]},
        {"cpu_ops": ["inner.3/aten.add"]},
        {"cpu_ops": ["aten.silu"], "module_precisions": ["inner.0.fc:float", "inner.0.act:float"]},
    ]
    recipes = [{"precision": "8a8w"} | each for each in options]
    module, op, no_op, no_module, idle = lab.run(NET, precisions=None, recipes=recipes)
    assert [each.verdict for each in (module, op, no_op, no_module)] == ["invalid"] * 4
    assert "1.fc matches no module that runs; nearest: inner.1.fc, " in module.summary
    assert "the code of inner.0 calls aten.add.Tensor" in op.summary
    assert "nearest: aten.tanh.default" in no_op.summary
    assert any("cpu_ops names aten.silu, which the lowered graph lacks" in each for each in idle.notices)
    assert idle.bits.weights == {"8": 2, "float": 1}

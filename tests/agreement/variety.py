"""Draws varied small cases from a seed: their ops, layouts, dtypes, state, dynamic shapes and way of being given."""

import random
from dataclasses import dataclass, field

# Each layer keeps 4 channels, or 8 columns, so that any can follow any. Some are faults of the backend, on purpose.
IMAGE_LAYERS = (
    "self.conv(x)",
    "self.norm(self.conv(x))",
    "self.depthwise(x)",
    "x.relu()",
    "torch.sigmoid(x)",
    "F.hardswish(x)",
    "x * self.gain",
    "x + x.mean((2, 3), keepdim=True)",
    "F.max_pool2d(x, 3, 1, 1)",
    "F.avg_pool2d(x, 3, stride=2, ceil_mode=True)",
    "F.interpolate(x, size=(11, 13))",
    "F.pad(x, (1, 1, 0, 2))",
    "x.transpose(2, 3)",
    "x.flip(3)",
    "torch.cat([x, x * 0.5], 3)",
)
ROW_LAYERS = (
    "self.linear(x)",
    "self.linear(x) + x",
    "self.layer_norm(x)",
    "torch.tanh(x)",
    "F.gelu(x)",
    "x.softmax(-1) * 8",
    "x.clamp(-0.5, 1.0)",
    "x.abs() + 1",
    "x.cumsum(1)",
    "x.sort(1).values",
    "torch.sinh(x * 0.25)",
    "x @ self.linear.weight",
)
LAYOUTS = {
    "row-major": "x",
    "channels-last": "x.contiguous(memory_format=torch.channels_last)",
    "transposed": "x.transpose(-1, -2).contiguous().transpose(-1, -2)",
    "strided": "x.repeat_interleave(2, -1)[..., ::2]",
}
STATES = {
    "read-first": "self.memory.add_(0.25)\n        x = x + self.memory",
    "written-first": "self.memory.copy_(x * 0.5)\n        x = x + self.memory",
}
OP_CALLS = (
    ("aten.mul.Tensor", 2, []),
    ("aten.sub.Tensor", 2, []),
    ("aten.maximum.default", 2, []),
    ("aten.relu.default", 1, []),
    ("aten.neg.default", 1, []),
    ("aten.cumsum.default", 1, [1]),
    ("aten.permute.default", 1, [[2, 0, 1]]),
    ("aten.sum.dim_IntList", 1, [[1]]),
    ("aten.amax.default", 1, [[2]]),
    ("aten.repeat.default", 1, [[1, 2, 1]]),
)
SOURCE = """import torch
from torch import nn
from torch.nn import functional as F


class Net(nn.Module):
    def __init__(self):
        super().__init__()
{members}

    def forward(self, x{parameters}):
        {body}
        return {returned}


def Model():
    torch.manual_seed({seed})
    return Net().to(torch.{dtype}).eval()


def inputs():
    torch.manual_seed({seed} + 1)
    drawn = [torch.randn{shape}.to(torch.{dtype}) for _ in range({samples})]
    return [({layout},{arguments}) for x in drawn]
"""
MEMBERS = {
    "self.conv": "nn.Conv2d(4, 4, 3, padding=1)",
    "self.depthwise": "nn.Conv2d(4, 4, 3, padding=1, groups=4)",
    "self.norm": "nn.BatchNorm2d(4)\n        self.norm.running_var.uniform_(0.5, 2)",
    "self.gain": "nn.Parameter(torch.rand(4, 1, 1) + 0.5)",
    "self.linear": "nn.Linear(8, 8)",
    "self.layer_norm": "nn.LayerNorm(8)",
}
DYNAMIC = """

def dynamic_shapes():
    return ({0: torch.export.Dim("batch", min=2, max=8)},)
"""


@dataclass
class Drawn:
    name: str
    form: str
    """`op`, `file`, `pt2`, `quantized-pt2` or `pte`."""
    precision: str
    traits: list = field(default_factory=list)
    source: str = ""
    call: dict | None = None
    delegates_buffers: bool = False


def draw(seed, count):
    return [_one(random.Random(f"{seed}/{number}"), f"case-{number:04d}") for number in range(count)]


def _one(rng, name):
    form = rng.choices(("op", "file", "pt2", "quantized-pt2", "pte"), (2, 7, 4, 1, 2))[0]
    precision = rng.choice(("8a8w", "16a8w") if form == "quantized-pt2" else ("fp16", "fp16", "8a8w", "16a8w"))
    drawn = Drawn(name, form, precision)
    (_fill_call if form == "op" else _fill_source)(drawn, rng)
    return drawn


def _fill_call(drawn, rng):
    op, operands, others = rng.choice(OP_CALLS)
    dtype = rng.choice(("float32", "float32", "float16", "int32", "int64"))
    sizes = [rng.randint(2, 5) for _ in range(3)]

    def values(dims):
        if dims:
            return [values(dims[1:]) for _ in range(dims[0])]
        return rng.randint(-9, 9) if dtype.startswith("int") else round(rng.gauss(0, 1) * 64) / 64

    drawn.call = {"op": op, "args": [*({"values": values(sizes), "dtype": dtype} for _ in range(operands)), *others]}
    drawn.traits = [dtype]


def _fill_source(drawn, rng):
    is_image = rng.random() < 0.55
    shape = (rng.randint(2, 3), 4, rng.randint(8, 10), rng.randint(8, 10)) if is_image else (rng.randint(3, 6), 8)
    layouts = [each for each in LAYOUTS if is_image or each != "channels-last"]
    layout = rng.choice([*layouts, *["row-major"] * 4])
    dtype = rng.choices(("float32", "float16", "bfloat16", "float64"), (12, 2, 1, 1))[0]
    extra = rng.choices((None, "dynamic", *STATES, "scalar", "integer", "two-outputs"), (8, 2, 1, 1, 1, 1, 2))[0]
    if drawn.form != "file":
        # An archive of arrays holds only dense tensors, and NumPy has no bfloat16.
        layout = layout.replace("strided", "row-major")
        dtype = dtype.replace("bfloat16", "float16")
        extra = None if extra == "scalar" or (drawn.form != "pt2" and extra in STATES) else extra

    lines = [STATES[extra]] if extra in STATES else []
    lines += [f"x = {each}" for each in rng.choices(IMAGE_LAYERS if is_image else ROW_LAYERS, k=rng.randint(1, 3))]
    lines += {"scalar": ["x = x * factor"], "integer": ["x = x + offset"]}.get(extra, [])
    members = [f"{name} = {made}" for name, made in MEMBERS.items() if any(name in line for line in lines)]
    members += [f"self.register_buffer('memory', torch.full({shape}, 0.5))"] if extra in STATES else []
    drawn.source = SOURCE.format(
        members="\n".join(f"        {line}" for line in members),
        parameters={"scalar": ", factor", "integer": ", offset"}.get(extra, ""),
        arguments={"scalar": " 1.5", "integer": " torch.tensor([2], dtype=torch.int32)"}.get(extra, ""),
        body="\n        ".join(lines),
        returned="x, x.sum(-1)" if extra == "two-outputs" else "x",
        seed=rng.randrange(10**6),
        dtype=dtype,
        shape=shape,
        samples=rng.randint(1, 3),
        layout=LAYOUTS[layout],
    ) + (DYNAMIC if extra == "dynamic" else "")
    drawn.delegates_buffers = extra == "written-first"
    drawn.traits = [layout, dtype, *filter(None, [extra])]

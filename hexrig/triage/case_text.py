"""Writes a cut, which is a part of a failing graph, as a case file."""

import builtins
import keyword
import re
from collections import Counter
from typing import Any

import numpy as np
from pydantic import JsonValue

from hexrig.errors import InputError
from hexrig.judging.accuracy.metrics import Read, load
from hexrig.observation import Tensor
from hexrig.triage import tensor_text
from hexrig.triage.cut import Cut
from hexrig.triage.outline import OutlineNode

ATEN_OP = re.compile(r"aten\.([A-Za-z_]\w*)\.([A-Za-z_]\w*)", re.ASCII)
SHAPE_ARGUMENTS = {"size", "shape", "sizes", "normalized_shape", "output_size", "groups", "split_size", "split_sizes"}
PIN_IMPORT = "from torchao.quantization.pt2e import FixedQParamsObserver\n"
PIN = '''

def quantizer(standard):
    """The usual quantizer, with the scales and zero points that these tensors had in the whole model."""
    annotate = standard.annotate

    def pinned(node, spec):
        if node.name not in ENCODINGS or getattr(spec, "dtype", None) != {dtype}:
            return spec
        scale, zero_point = ENCODINGS[node.name]
        observer = FixedQParamsObserver.with_args(scale=scale, zero_point=zero_point)
        return dataclasses.replace(spec, observer_or_fake_quant_ctr=observer)

    def annotate_and_pin(model):
        annotate(model)
        for node in model.graph.nodes:
            if note := node.meta.get("quantization_annotation"):
                note.output_qspec = pinned(node, note.output_qspec)
                note.input_qspec_map = {{arg: pinned(arg, spec) for arg, spec in note.input_qspec_map.items()}}
        return model

    standard.annotate = annotate_and_pin
    return standard
'''


def case_text(cut: Cut, heading: str, expect: dict[str, Any], read: Read) -> str:
    """Writes a case file that runs the cut's ops on their values, under `heading` as its first comment."""
    return _Writer(cut, read).text(heading, expect)


def _laid_out(leaf: OutlineNode) -> str:
    """Writes the calls that give a row-major tensor the layout that this input had."""
    if not (order := leaf.value.dim_order if leaf.value else None):
        return ""
    return f".permute({list(order)}).contiguous().permute({np.argsort(order).tolist()})"


class _Writer:
    def __init__(self, cut: Cut, read: Read) -> None:
        self._cut = cut
        self._read = read
        self._packed: dict[str, str] = {}
        self._weights = [leaf for leaf in cut.leaves if leaf.kind in ("parameter", "buffer")]
        self._inputs = [leaf for leaf in cut.leaves if leaf not in self._weights]
        self._own = {node.name for node in cut.nodes}
        self._names = self._variable_names()

    def _variable_names(self) -> dict[str, str]:
        """Names the variables as export will name their nodes, so that the encodings can name them."""
        names = {leaf.name: f"x{at}" if len(self._inputs) > 1 else "x" for at, leaf in enumerate(self._inputs)}
        names |= {leaf.name: f"self.{leaf.name}" for leaf in self._weights}
        counts = Counter[str]()
        for node in self._cut.nodes:
            stem = "getitem" if node.kind == "item" else self._op(node)[0]
            stem = stem.strip("_") + "_" if stem.startswith("__") else stem
            number = counts[stem] + (keyword.iskeyword(stem) or hasattr(builtins, stem))
            counts[stem] += 1
            names[node.name] = f"{stem}_{number}" if number else stem
        return names

    def _op(self, node: OutlineNode) -> tuple[str, str]:
        if not (match := ATEN_OP.fullmatch(node.op)):
            raise InputError(f"{node.op!r} is no ATen op")
        name, overload = match.groups()
        target = self._cut.outline.by_name[node.reads[0]] if node.reads else None
        # Where the cut made an input of what an op changes in place, the program would have to write it back.
        if target and target.kind in ("call", "item") and target.name not in self._own and not name.endswith("__"):
            name = name.removesuffix("_")
        return name, overload

    def text(self, heading: str, expect: dict[str, Any]) -> str:
        model, inputs = self._model(), self._input_function()
        encodings = self._encodings()
        modules = [*(["base64"] * bool(self._packed)), *(["dataclasses"] * bool(encodings))]
        modules += ["zlib"] * bool(self._packed)
        parts = [f"{tensor_text.comment(heading)}\n\n", *(f"import {name}\n" for name in modules), "\n" * bool(modules)]
        parts += ["import torch\n", PIN_IMPORT * bool(encodings), "\naten = torch.ops.aten\n"]
        parts += [f"expect = {expect!r}\n" * bool(expect), encodings, model, inputs]
        if encodings:
            parts.append(PIN.format(dtype=self._quantized_dtype()))
        if self._packed:
            parts += [tensor_text.UNPACK, "\n", *(f"\n{name} = {text}\n" for name, text in self._packed.items())]
        return "".join(parts)

    def _model(self) -> str:
        lines = ["\n\nclass Model(torch.nn.Module):"]
        if self._weights:
            lines += ["    def __init__(self):", "        super().__init__()"]
            for leaf in self._weights:
                is_parameter = leaf.kind == "parameter" and leaf.value and "float" in leaf.value.dtype
                holder = "Parameter" if is_parameter else "Buffer"
                lines.append(
                    tensor_text.wrapped(f"        {self._names[leaf.name]} = torch.nn.{holder}({self._tensor(leaf)})")
                )
            lines.append("")
        lines.append(f"    def forward({', '.join(['self', *(self._names[leaf.name] for leaf in self._inputs)])}):")
        source = None
        for node in self._cut.nodes:
            if node.kind == "call" and node.source and node.source != source:
                source = node.source
                lines.append("        " + tensor_text.comment(f"{source.file}:{source.line}: {source.code}"[:110]))
            lines.append(f"        {self._names[node.name]} = {self._call(node)}")
        return "\n".join(
            [*lines, f"        return {', '.join(self._names[node.name] for node in self._cut.outputs)}\n"]
        )

    def _input_function(self) -> str:
        lines = [tensor_text.wrapped(f"        {self._tensor(leaf)}{_laid_out(leaf)},") for leaf in self._inputs]
        return "\n".join(["\n\ndef inputs():", "    return (", *lines, "    )\n"])

    def _call(self, node: OutlineNode) -> str:
        if node.kind == "item":
            return f"{self._names[node.reads[0]]}[{node.args['index']!r}]"
        arguments = [self._argument(value, name) for name, value in node.args.items()]
        arguments += [f"{name}={self._argument(value, name)}" for name, value in node.keywords.items()]
        return f"aten.{'.'.join(self._op(node))}({', '.join(arguments)})"

    def _argument(self, value: JsonValue, name: str) -> str:
        match value:
            case list():
                return f"[{', '.join(self._argument(item, name) for item in value)}]"
            case {"node": str(node)}:
                return self._names[node]
            case {"torch": str(constant)} if constant.isidentifier():
                return f"torch.{constant}"
            case {"number": str(text)}:
                return tensor_text.number(float(text))
            case int() if name in SHAPE_ARGUMENTS:
                return repr(self._cut.sizes.get(value, value))
        return repr(value)

    def _tensor(self, leaf: OutlineNode) -> str:
        value, shape = leaf.value, self._cut.shape_of(leaf)
        assert value
        if value.spread and (leaf.name in self._cut.seeded or value.data is None):
            return tensor_text.drawn(shape, value.dtype, value.spread)
        assert value.data
        whole = load(
            Tensor(dtype=value.dtype, shape=value.shape, dim_order=value.dim_order, data=value.data), self._read
        )
        array = np.asarray(whole[tuple(map(slice, shape))])
        if short := tensor_text.literal(array, value.dtype):
            return short
        name = f"DATA_{len(self._packed)}"
        self._packed[name] = tensor_text.packed(array)
        text = f"unpacked({name}, torch.{array.dtype}).reshape({list(shape)})"
        return text if array.dtype.name == value.dtype else f"{text}.to(torch.{value.dtype})"

    def _pinned(self) -> list[OutlineNode]:
        return [node for node in (*self._inputs, *self._cut.nodes) if node.encoding and self._cut.keeps_encodings]

    def _encodings(self) -> str:
        pairs = [(self._names[node.name], node.encoding) for node in self._pinned()]
        lines = [f'    "{name}": ({each.scale:.9g}, {each.zero_point}),\n' for name, each in pairs if each]
        return f"ENCODINGS = {{\n{''.join(lines)}}}\n" if lines else ""

    def _quantized_dtype(self) -> str:
        """Gives the dtype that the encodings are for, so that another precision can ignore them."""
        widest = max(node.encoding.quant_max for node in self._pinned() if node.encoding)
        return "torch.uint8" if widest < 2**8 else "torch.int32"

"""Graphs with values, for tests of triage."""

import numpy as np

from hexrig.triage.outline import Outline, OutlineNode, Spread, Value

ENCODING = {"scale": 0.1, "zero_point": 128, "quant_min": 0, "quant_max": 255}


def value(evidence, array):
    spread = Spread(low=array.min(), high=array.max(), mean=array.mean(), std=array.std())
    return Value(**dict(evidence.tensor(array)), spread=spread if np.isfinite(array).all() else None)


def call(name, op, *reads, **fields):
    args = {f"arg{at}": {"node": source} for at, source in enumerate(reads)} | fields.pop("args", {})
    return {"name": name, "op": f"aten.{op}.default", "kind": "call", "reads": reads, "args": args} | fields


def outline(evidence, *calls, shape=(4, 16)):
    """With an input `x`. Each node has a value of this shape and an encoding, unless it says otherwise."""
    array = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    nodes = [{"name": "x", "op": "input", "kind": "input"}, *calls[:-1], calls[-1] | {"is_output": True}]
    usual = {"value": value(evidence, array), "encoding": ENCODING}
    return Outline(nodes=[OutlineNode.model_validate(usual | node) for node in nodes])


def chain(evidence, length):
    """n0, n1, … in a row."""
    return outline(evidence, *(call(f"n{at}", "relu", f"n{at - 1}" if at else "x") for at in range(length)))

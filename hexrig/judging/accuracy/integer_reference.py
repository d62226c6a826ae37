"""Computes quantized mul and add in integers, from the graph's scales and zero points, without PyTorch."""

from itertools import product

import numpy as np

from hexrig.graph import Quantization
from hexrig.judging.accuracy.metrics import Array, Read, as_real, load
from hexrig.observation import IntegerOp

# The HTP converts floats through fp16, which has this many significant bits, and rounds in its own way.
FP16_BITS = 11


def quantized_mul(left: Array, right: Array, of_left: Quantization, of_right: Quantization, out: Quantization) -> Array:
    """Multiplies two tensors of stored integers, and gives the integers to store for the product."""
    accumulator = (left - of_left.zero_point) * (right - of_right.zero_point)
    return _stored(accumulator * (of_left.scale * of_right.scale / out.scale), out)


def quantized_add(left: Array, right: Array, of_left: Quantization, of_right: Quantization, out: Quantization) -> Array:
    """Adds two tensors of stored integers, and gives the integers to store for the sum."""
    total = (left - of_left.zero_point) * of_left.scale + (right - of_right.zero_point) * of_right.scale
    return _stored(total / out.scale, out)


def off_integer_reference(op: IntegerOp, out: Quantization, actual: Array, read: Read) -> Array:
    """Marks the elements that are beyond what rounding each operand, and then the result, the other way could give."""
    of_left, of_right = op.left.quantization, op.right.quantization
    assert of_left
    assert of_right
    left = _stored(as_real(load(op.left.values, read)) / of_left.scale, of_left)
    right = _stored(as_real(load(op.right.values, read)) / of_right.scale, of_right)
    compute = quantized_mul if op.op == "mul" else quantized_add
    corners = [
        compute(left + left_sign * _slack(of_left), right + right_sign * _slack(of_right), of_left, of_right, out)
        for left_sign, right_sign in product((-1, 1), repeat=2)
    ]
    low, high = np.min(corners, axis=0) - _slack(out), np.max(corners, axis=0) + _slack(out)
    stored = np.rint(actual / out.scale).reshape(np.shape(low)) + out.zero_point
    return np.asarray((stored < low) | (stored > high)).reshape(actual.shape)


def _stored(steps: Array, encoding: Quantization) -> Array:
    stored: Array = np.clip(np.rint(steps) + encoding.zero_point, encoding.quant_min, encoding.quant_max)
    return stored.astype(np.int64)


def _slack(encoding: Quantization) -> int:
    return max(1, (encoding.quant_max - encoding.quant_min + 1) >> FP16_BITS)

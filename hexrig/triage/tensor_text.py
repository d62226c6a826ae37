"""Writes tensors as Python source, for case files."""

import base64
import math
import textwrap
import zlib

import numpy as np

from hexrig.judging.accuracy.metrics import Array
from hexrig.triage.outline import Spread

LINE_CHARS = 112
MAX_LITERAL_ELEMENTS = 32
UNPACK = """

def unpacked(text, dtype):
    return torch.frombuffer(bytearray(zlib.decompress(base64.b64decode(text))), dtype=dtype)
"""


def number(value: float) -> str:
    """Writes a float as an expression, also an infinity or a NaN."""
    return repr(value) if math.isfinite(value) else f'float("{value}")'


def _dtype_argument(dtype: str) -> str:
    return "" if dtype == "float32" else f", dtype=torch.{dtype}"


def literal(array: Array, dtype: str) -> str | None:
    """Writes a tensor with its values spelled out, or gives None for one that would be too long to read."""
    flat = array.ravel()
    is_uniform = flat.size > 0 and bool((flat == flat[0]).all())
    if flat.size > MAX_LITERAL_ELEMENTS and not is_uniform:
        return None
    # The shortest text that gives the same float32.
    shown = flat[:1] if is_uniform else flat
    items = [number(float(str(each))) if array.dtype.kind == "f" else repr(each.item()) for each in shown]
    if is_uniform:
        return f"torch.full({list(array.shape)}, {items[0]}{_dtype_argument(dtype)})"
    text = f"torch.tensor([{', '.join(items)}]{_dtype_argument(dtype)})"
    return text if array.ndim == 1 else f"{text}.reshape({list(array.shape)})"


def drawn(shape: tuple[int, ...], dtype: str, spread: Spread) -> str:
    """Writes an expression that draws a random tensor with this spread."""
    size = list(shape)
    if dtype == "bool":
        return f"torch.rand({size}) < {spread.mean:.3g}"
    if "float" not in dtype:
        return f"torch.randint({int(spread.low)}, {int(spread.high) + 1}, {size}, dtype=torch.{dtype})"
    normal = f"torch.normal({spread.mean:.3g}, {spread.std:.3g}, {size}{_dtype_argument(dtype)})"
    return f"{normal}.clamp({spread.low:.4g}, {spread.high:.4g})"


def packed(array: Array) -> str:
    """Compresses a tensor into a string literal of many lines, which `UNPACK` reads."""
    text = base64.b64encode(zlib.compress(np.ascontiguousarray(array).tobytes(), 1)).decode()
    return '"""\n' + "".join(f"{text[at : at + LINE_CHARS]}\n" for at in range(0, len(text), LINE_CHARS)) + '"""'


def wrapped(line: str) -> str:
    """Wraps a long line of code. It breaks only after the first bracket, where Python allows that."""
    head, bracket, rest = line.partition("(")
    indent = line[: len(line) - len(line.lstrip())] + "    "
    return textwrap.fill(
        rest,
        LINE_CHARS,
        initial_indent=head + bracket,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def comment(text: str) -> str:
    """Makes any text a comment of one line, so that it cannot become code."""
    return "# " + "".join(char if char.isprintable() else " " for char in text)

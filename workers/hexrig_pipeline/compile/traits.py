"""Notes the traits of a case that release 0.1.0 changed without a word, and that are now tested as they are.

A gate needs them: where a baseline of that release differs in such a cell, the backend has not changed.
"""

from collections.abc import Iterator

from torch.export import ExportedProgram

from hexrig_pipeline.case.cases import Case
from hexrig_pipeline.case.graphs import op_name
from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.messages.observations import Kept
from hexrig_pipeline.process.layouts import has_row_major_strides
from hexrig_pipeline.process.state import Batch
from hexrig_pipeline.qnn.quantized_models import activation_bits
from hexrig_pipeline.reference.widening import NARROW_FLOATS

SCALED_BY_CHANNEL = ("aten.conv", "aten.linear", "aten.embedding")


def note_kept(batch: Batch, trait: Kept) -> None:
    """Adds a trait to the batch's facts, once."""
    if trait not in batch.facts["kept"]:
        batch.facts["kept"].append(trait)


def note_traits(batch: Batch, case: Case, exported: ExportedProgram, recipe: Recipe, comes_quantized: bool) -> None:
    """Notes the traits that show before lowering, and warns of a quantized model in a cell of another precision."""
    for trait in _traits(case, exported, recipe, comes_quantized):
        note_kept(batch, trait)
    precision, bits = recipe["precision"], sorted(activation_bits(exported))
    if comes_quantized and (precision == "fp16" or (bits and not precision.startswith(tuple(f"{n}a" for n in bits)))):
        own = f", with activations of {' and '.join(map(str, bits))} bits," if bits else ""
        batch.facts["warnings"].append(
            f"The model is quantized already{own} and was lowered as it is, so this cell is no evidence of {precision}."
        )


def _traits(case: Case, exported: ExportedProgram, recipe: Recipe, comes_quantized: bool) -> Iterator[Kept]:
    if not all(map(has_row_major_strides, case.example)):
        yield "layout"
    if case.traced_with:
        yield "dynamic_shapes"
    if comes_quantized:
        yield "quantization"
    sources = (node.meta.get("val") for node in exported.graph.find_nodes(op="placeholder"))
    if any(getattr(value, "dtype", None) in NARROW_FLOATS for value in sources):
        yield "half"
    if _has_corrected_option(exported, recipe):
        yield "options"


def _has_corrected_option(exported: ExportedProgram, recipe: Recipe) -> bool:
    ops = {op_name(node) for node in exported.graph.nodes}
    floats = tuple(name for name in recipe["float_ops"] if name.startswith(SCALED_BY_CHANNEL))
    converts = recipe["linear_to_conv2d"] and recipe["precision"] != "fp16" and "aten.linear.default" in ops
    return recipe["shared_buffer"] or converts or any(op.startswith(floats) for op in ops)

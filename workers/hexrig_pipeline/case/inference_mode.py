"""Makes a case file's module ready to export, where the file left it as it is during training."""

import copy
from collections.abc import Callable

import torch
from torch.fx import GraphModule
from torch.utils import _pytree as pytree
from torchao.quantization.pt2e import FakeQuantizeBase, ObserverBase, move_exported_model_to_eval
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e

from hexrig_pipeline.case.samples import Call
from hexrig_pipeline.case.structures import tensors_in
from hexrig_pipeline.process.outbox import raw

EVALUATED = "The module was in training mode, where it gives other outputs, so hexrig called eval() on it."
CONVERTED = "The module was prepared for quantization but not converted, so hexrig called convert_pt2e on it."


def for_inference(module: torch.nn.Module, call: Call | None, note: Callable[[str], None]) -> torch.nn.Module:
    """Gives the module in eval mode, and converted if it still has observers. `note` is told of what that changed.

    Without a call to try it on, eval mode counts as a change wherever a layer reads its mode.
    """
    if isinstance(module, GraphModule) and any(
        isinstance(child, FakeQuantizeBase | ObserverBase) for child in module.children()
    ):
        note(CONVERTED)
        converted: torch.nn.Module = move_exported_model_to_eval(convert_pt2e(module))
        return converted
    modes = [each.training for each in module.modules()]
    may_change = any(modes) and _reads_its_mode(module)
    in_training = _outputs(module, call) if may_change and call else None
    _evaluate(module)
    if may_change and (call is None or in_training != _outputs(module, call)):
        note(EVALUATED)
    return module


def _evaluate(module: torch.nn.Module) -> None:
    try:
        module.eval()
    except NotImplementedError:
        # An exported graph refuses, since its mode is traced in. That also stops the module that holds it.
        module.training = False
        for child in module.children():
            _evaluate(child)


def _reads_its_mode(module: torch.nn.Module) -> bool:
    """Tells whether the code of any layer mentions `training`. Where none does, two trial runs are spared."""
    kinds = {kind for each in module.modules() for kind in type(each).__mro__} - {torch.nn.Module}
    functions = (getattr(value, "__wrapped__", value) for kind in kinds for value in vars(kind).values())
    return any("training" in each.__code__.co_names for each in functions if hasattr(each, "__code__"))


def _outputs(module: torch.nn.Module, call: Call) -> list[str | bytes]:
    """Runs a copy of the module, and gives its outputs' bytes, or its error."""
    try:
        args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, call)
        with torch.no_grad():
            result = copy.deepcopy(module)(*args, **kwargs)
    except Exception as error:  # noqa: BLE001 - a batch norm may fail only in training; else the reference will fail too
        return [repr(error)]
    return [raw(tensor) for tensor in tensors_in(result)]

"""Lets targets share a quantization although a full SDK's library checks the result for each SDK and SoC.

Each target's check runs in a child of its own. A target whose check fails, or has anything to say, leaves the group.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

from hexrig_pipeline.fast.differing import Differing
from hexrig_pipeline.fast.guards import is_known
from hexrig_pipeline.fast.reads import Sharers
from hexrig_pipeline.process.children import Family
from hexrig_pipeline.process.state import Target
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.targets import chipset, has_python_library


class _OpInfo:
    """Stands for what the SDK's library knows of a SoC's ops, and asks for that only when it is used."""

    def __init__(self, sharers: Sharers, look_up: Callable[[Any], Any], soc: Any) -> None:
        self._sharers, self._look_up, self._soc = sharers, look_up, soc

    def __getattr__(self, name: str) -> Any:
        self._sharers.load_own_sdk()
        soc = self._sharers.decide(lambda target: chipset(target.soc)) if type(self._soc) is Differing else self._soc
        return getattr(self._look_up(soc), name)


@contextmanager
def checking_each_target(sharers: Sharers, family: Family | None) -> Iterator[None]:
    """Has the quantizers of the block check their graphs against each target's constraints, in `family`'s children."""
    look_up, validate = backend.find("quantizing.get_backend_opinfo"), backend.find("QnnQuantizer.validate")
    is_full = sharers.decide(lambda target: has_python_library(target.sdk_root))
    if not (validate and is_known("get_backend_opinfo", look_up)):
        if is_full:
            sharers.load_own_sdk()
        yield
        return

    def op_info(name: str, soc_model: Any) -> Any:
        if is_full:
            return _OpInfo(sharers, partial(look_up, name), soc_model)
        # Without the library there are no constraints, for any SoC.
        return look_up(name, chipset(sharers.targets[0].soc))

    def is_clean(family: Family, target: Target, quantizer: Any, model: Any) -> bool:
        sharers.targets = [target]
        before = str(model.graph), family.log.position()
        validate(quantizer, model)
        return before == (str(model.graph), family.log.position())

    def clean_cells(family: Family, sdk: str, quantizer: Any, model: Any) -> list[int]:
        targets = sharers.targets = [target for target in sharers.targets if target.sdk == sdk]
        sharers.load_own_sdk()
        return [target.cell for target in targets if family.ask(partial(is_clean, family, target, quantizer, model))]

    def validate_for_each(quantizer: Any, model: Any) -> None:
        if not (is_full and family) or len(sharers.targets) == 1:
            validate(quantizer, model)
            return
        sdks = dict.fromkeys(target.sdk for target in sharers.targets)
        clean = {cell for sdk in sdks for cell in family.ask(partial(clean_cells, family, sdk, quantizer, model)) or ()}
        why = "The SDK's own check of the quantized graph did not pass in silence."
        sharers.keep_only([target for target in sharers.targets if target.cell in clean], why)

    with (
        patch.object(backend.quantizing, "get_backend_opinfo", op_info),
        patch.object(backend.QnnQuantizer, "validate", validate_for_each),
    ):
        yield

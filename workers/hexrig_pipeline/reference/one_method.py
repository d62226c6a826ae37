"""Cuts one method out of a scripted case, as an ordinary case, so that a triage can look inside one of its calls."""

from collections.abc import Iterator

from hexrig_pipeline.case.cases import Case, Sample
from hexrig_pipeline.case.scripted_cases import ScriptedCase
from hexrig_pipeline.case.spool import Spool
from hexrig_pipeline.reference.float_methods import FloatMethods
from hexrig_pipeline.scripts import Script


def one_method(case: ScriptedCase, method: str | None) -> Case:
    """Gives a case whose samples are the inputs of a method's calls, as they are in PyTorch. None means the first."""
    name = method or next(iter(case.modules))

    def inputs_in(script: Script) -> Iterator[Sample]:
        return (step.inputs for step in FloatMethods(case).steps(script) if step.call.method == name)

    samples = Spool(inputs_in(case.script))
    is_calibrated = case.calibration is not case.script and any(call.method == name for call in case.calibration.calls)
    calibration = Spool(inputs_in(case.calibration)) if is_calibrated else samples
    return Case(case.modules[name], samples, calibration, quantizer=case.quantizer)

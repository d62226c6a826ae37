"""Calls a case's metric on the outputs of runs that took place elsewhere, such as on a phone."""

from collections.abc import Callable

from hexrig_pipeline.case.cases import Case, CaseError
from hexrig_pipeline.case.scripted_cases import ScriptedCase
from hexrig_pipeline.compile.stages import load_module_case
from hexrig_pipeline.messages.observations import Scores
from hexrig_pipeline.messages.requests import ScoreTask, Scoring
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn.sdk_at_load import noticing_use_of_sdk
from hexrig_pipeline.reference.float_methods import FloatMethods
from hexrig_pipeline.reference.scoring import Scorer
from hexrig_pipeline.reference.script_scoring import ScriptScorer


def score_runs(batch: Batch, task: ScoreTask, targets: list[Target]) -> None:
    """Loads the case again, for its metric and labels, and reports each target's score step."""
    definition = task["case"]
    assert "pte" not in definition, "a ready program has no metric"
    batch.family.enter("case")
    with noticing_use_of_sdk():
        case = load_module_case(definition, batch)
    scorings = dict(zip(batch.targets, task["scorings"], strict=True))
    if case.metric is None or {each["labels_digest"] for each in scorings.values()} != {case.metric.labels_digest()}:
        raise CaseError("labels() gave other labels when the case was loaded again to score its run; seed or sort them")
    score = _for_samples(case, batch) if isinstance(case, Case) else _for_script(case, batch)
    for target in targets:
        batch.family.enter("case")
        batch.report_score(target, {"scores": score(scorings[target])})


def _for_samples(case: Case, batch: Batch) -> Callable[[Scoring], Scores]:
    assert case.metric
    scorer = Scorer.of_case(case, case.metric, batch.outbox)
    return lambda scoring: scorer.of_program(scoring["outputs"], scoring["results"])


def _for_script(case: ScriptedCase, batch: Batch) -> Callable[[Scoring], Scores]:
    floats = FloatMethods(case)
    # Only a call shows the form in which a method gives its outputs.
    for _ in floats.steps(case.script):
        if floats.frames.keys() == case.modules.keys():
            break
    scorer = ScriptScorer(case, floats.frames, batch.outbox)
    return lambda scoring: scorer.of_program(scoring["outputs_by_method"], scoring["results"])

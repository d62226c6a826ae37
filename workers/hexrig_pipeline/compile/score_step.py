"""Calls a case's metric on the outputs of runs that took place elsewhere, such as on a phone."""

from hexrig_pipeline.case.case_file import CaseError
from hexrig_pipeline.compile.subject import load_module_case
from hexrig_pipeline.messages.requests import ScoreTask
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn.sdk_at_load import noticing_use_of_sdk
from hexrig_pipeline.reference.scoring import Scorer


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
    scorer = Scorer(case, case.metric, batch.outbox)
    for target in targets:
        batch.family.enter("case")
        batch.report_score(
            target, {"scores": scorer.of_program(scorings[target]["outputs"], scorings[target]["results"])}
        )

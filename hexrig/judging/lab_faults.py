"""Tells the lab's faults from the program's, and words the judgements that come of them."""

from hexrig.judging.accuracy.metrics import Read
from hexrig.judging.diagnosis import decode_log, diagnose, diagnose_failure
from hexrig.judging.form import MAX_DIAGNOSTICS, RULES_VERSION, sentence
from hexrig.observation import Cause, CompileObservation, ExecuteObservation, Failure, ScoreObservation, Stage
from hexrig.result import Blame, Diagnostic, Judgement, Verdict

KILLS_PHONE = "kills_phone"

Observed = CompileObservation | ExecuteObservation | ScoreObservation


def diagnostics_of(observation: Observed, read: Read) -> list[Diagnostic]:
    """Diagnoses one attempt from its log and its failure."""
    log = decode_log(read(observation.log)) if observation.log else ""
    found = diagnose_failure(observation.failure, log) if observation.failure else diagnose(log)
    return [diagnostic.model_copy(update={"step": observation.step}) for diagnostic in found]


def lab_fault(observation: Observed, read: Read) -> str | None:
    """Says what went wrong if an attempt failed through the lab's fault and should be made again, and else None."""
    failure = observation.failure
    if failure is None:
        return None
    if failure.cause is Cause.LAB or failure.stage is Stage.SETUP:
        return failure.message
    root = diagnostics_of(observation, read)[0]
    return root.message if root.blame is Blame.LAB else None


def infra_error(reason: str, diagnostics: list[Diagnostic] | None = None) -> Judgement:
    """Gives the judgement on a cell that the lab failed to answer."""
    found = diagnostics or diagnose_failure(Failure(stage=Stage.SETUP, cause=Cause.LAB, message=reason), "")
    return Judgement(
        verdict=Verdict.INFRA_ERROR,
        summary=sentence(f"The lab failed, which says nothing of the case: {reason}"),
        rules_version=RULES_VERSION,
        signature=found[0].signature,
        diagnostics=tuple(found[:MAX_DIAGNOSTICS]),
    )


def phone_killer(last_run: Judgement, serials: list[str]) -> Judgement:
    """Gives the judgement on a program that has taken down these phones, each of which was sound before and after."""
    message = f"The program took a phone down {len(serials)} times ({', '.join(serials)})"
    root = Diagnostic(
        kind=KILLS_PHONE,
        blame=Blame.PROGRAM,
        message=message,
        advice="Reduce the case, and look at the phone's kernel log for a crash of the DSP.",
        signature=KILLS_PHONE,
        step="execute",
    )
    others = [each for each in last_run.diagnostics if each.blame is not Blame.LAB]
    changes = {
        "verdict": Verdict.RUN_ERROR,
        "summary": sentence(f"{message}, which ran the known-good program before and after"),
        "signature": f"{Verdict.RUN_ERROR}:{KILLS_PHONE}",
        "diagnostics": (root, *others),
    }
    return last_run.model_copy(update=changes)

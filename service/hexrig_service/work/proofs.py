"""Judges the tiny model that a toolchain ran to prove itself."""

from hexrig.case import Expectation
from hexrig.judging.judge import judge
from hexrig.observation import Cause, Stage
from hexrig.result import Judgement, Verdict
from hexrig.work import PROOF_PRECISION, PROOF_SOC, ProofReport, Report
from hexrig_service.lab import toolchains
from hexrig_service.nightly import schedules
from hexrig_service.queue import jobs, leases
from hexrig_service.service import Service


def take_proofs(service: Service, lease_id: int, report: Report) -> None:
    outcomes = [(proof, _outcome(service, proof)) for proof in report.proofs]
    with service.database.write() as tx:
        leases.fenced(tx, lease_id, report.token)
        build_of = {sdk: build for build, sdk in toolchains.held_by(tx, lease_id)}
        for proof, outcome in outcomes:
            if (build := build_of.pop(proof.sdk, None)) is None:
                continue
            if isinstance(outcome, str):
                toolchains.give_back(tx, build, proof.sdk, outcome)
            elif outcome.verdict is Verdict.PASS:
                toolchains.accept(tx, build, proof.sdk, proof.compiled.toolchain)
                schedules.notice_toolchain(service, tx, build, proof.sdk)
            else:
                toolchains.refuse(tx, build, proof.sdk, proof.compiled.toolchain, outcome.summary)
        jobs.follow_toolchains(tx)
    service.dispatcher.nudge()


def _outcome(service: Service, proof: ProofReport) -> Judgement | str:
    """A judgement, or the fault of a host that never got as far as trying the pair."""
    failure = proof.compiled.failure or (proof.executed and proof.executed.failure)
    if failure and (
        failure.stage is Stage.SETUP or failure.cause in (Cause.LAB, Cause.TIMEOUT, Cause.MEMORY, Cause.LIMIT)
    ):
        return failure.message
    return judge(PROOF_PRECISION, PROOF_SOC, Expectation(), proof.compiled, proof.executed, service.artifacts.read)

"""The lease for proofs: a worker runs a tiny model with one build and some SDKs, before those pairs get work."""

from hexrig.case import Expectation
from hexrig.judging.diagnosis import host_trouble
from hexrig.judging.judge import judge
from hexrig.observation import Cause, Stage
from hexrig.result import Judgement, Verdict
from hexrig.work import PROOF_PRECISION, PROOF_SOC, ProofBatch, ProofReport, Report
from hexrig_service.lab import builds_and_sdks, toolchains
from hexrig_service.nightly import schedules
from hexrig_service.queue import jobs, leases
from hexrig_service.queue.leases import Fence
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LeaseRow
from hexrig_service.store.states import LeaseKind, LeaseState
from hexrig_service.work.applicant import Applicant, Granted


def claim(applicant: Applicant) -> Granted | None:
    """Leases the unproven pairs of one build."""
    tx = applicant.tx
    if not (pairs := toolchains.wanted(tx, applicant.able)):
        return None
    lease, build = applicant.grant(LeaseKind.PROOF), builds_and_sdks.build_named(tx, pairs[0][0])
    toolchains.take(tx, pairs, lease.id)
    sdks = {version: sdk for version, sdk in builds_and_sdks.all_sdks(tx).items() if (build.name, version) in pairs}
    return lease, ProofBatch(build=build, sdks=sdks, limits=applicant.limits)


def take_report(service: Service, fence: Fence, lease: LeaseRow, report: Report) -> None:
    """Accepts or refuses each pair by its tiny model, and starts or cancels the jobs that waited for it."""
    outcomes = [(proof, _outcome(service, proof)) for proof in report.proofs]
    with service.database.write() as tx:
        leases.fenced(tx, fence)
        build_of = {sdk: build for build, sdk in toolchains.held_by(tx, lease.id)}
        for proof, outcome in outcomes:
            if (build := build_of.pop(proof.sdk, None)) is None:
                continue
            if isinstance(outcome, str):
                toolchains.give_back(tx, build, proof.sdk, outcome)
            elif outcome.verdict is Verdict.PASS:
                toolchains.accept(tx, build, proof.sdk, proof.compiled.toolchain, _why_plain(report, proof))
                schedules.notice_toolchain(service, tx, build, proof.sdk)
            else:
                toolchains.refuse(tx, build, proof.sdk, proof.compiled.toolchain, outcome.summary)
        jobs.follow_toolchains(tx)


def _why_plain(report: Report, proof: ProofReport) -> str | None:
    """Allows the fast path only if a tiny model gave the same outputs on both. One SDK's comparison serves all."""
    checks = {each.compiled.plain_check for each in report.proofs}
    if "differed" in checks:
        return "In its proof, the two paths gave different results."
    if proof.compiled.path_reason and not proof.compiled.shared_lowering:
        return f"Its proof could not take that path: {proof.compiled.path_reason}"
    # A worker from before the comparison takes the fast path only on the very sources that were read for it.
    if "agreed" in checks or (proof.compiled.shared_lowering and proof.compiled.calls_digest is None):
        return None
    return "Its proof did not compare the two paths."


def _outcome(service: Service, proof: ProofReport) -> Judgement | str:
    """Gives a judgement, or the fault of a host that never got as far as trying the pair."""
    failure = proof.compiled.failure or (proof.executed and proof.executed.failure)
    if failure and (
        failure.stage is Stage.SETUP or failure.cause in (Cause.LAB, Cause.TIMEOUT, Cause.MEMORY, Cause.LIMIT)
    ):
        return failure.message
    if trouble := failure and host_trouble(failure):
        return trouble
    return judge(PROOF_PRECISION, PROOF_SOC, Expectation(), proof.compiled, proof.executed, service.artifacts.read)


def give_back(tx: Transaction, lease: LeaseRow, ending: LeaseState, fault: str | None) -> None:
    """Offers the unreported pairs again, and cancels the jobs of one that has had too many faults."""
    for build, sdk in toolchains.held_by(tx, lease.id):
        toolchains.give_back(tx, build, sdk, fault)
    jobs.follow_toolchains(tx)

"""Keeps toolchains, each a build with an SDK. One gets work only after it has compiled and run a tiny model.

    unproven ─▶ ready
             ─▶ refused       the model failed; stays so until the build or SDK is added again
             ─▶ unavailable   it could not be installed; the next job that asks makes it unproven

A job waits until all its toolchains are ready, and is cancelled if one is not, so no cell fails for it.

Invariants: only an unproven toolchain is in a lease, and in one at a time. A build or SDK that is replaced, or a proof
that is asked for again, makes a toolchain unproven from any state. This module alone changes toolchains. It does not
judge proofs, which `work.proof_work` does, nor start or cancel jobs, which `queue.jobs` does.
"""

from collections.abc import Iterable
from typing import Literal

from sqlalchemy import ColumnElement, insert, select, update

from hexrig.errors import InputError
from hexrig.judging.diagnosis import host_trouble
from hexrig.observation import Cause, Failure, Stage, ToolchainFacts
from hexrig.result import Blame, Diagnostic, Judgement
from hexrig.toolchain import Build, Progress, Toolchain, ToolchainState
from hexrig.values.sdks import SDK_WHEELS, resolve_sdk, version_order
from hexrig_service.lab import builds_and_sdks, known_good, presence
from hexrig_service.lab.ability_matching import Able, nobody_able
from hexrig_service.lab.phone_health import Pair
from hexrig_service.store import schema
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import leases, toolchains
from hexrig_service.store.states import MAX_ATTEMPTS

RUNNER_COMMIT = "runner_commit"
NO_WORKER = "No worker is connected: start one with `hexrig worker`, or use `hexrig up`."


IS_WANTED = (toolchains.c.state == ToolchainState.UNPROVEN) & toolchains.c.lease_id.is_(None)
_BARRED = select(toolchains).where(toolchains.c.why_plain.is_not(None))
_LISTED = select(toolchains, leases.c.progress, schema.builds.c.definition).select_from(
    toolchains.join(schema.builds).outerjoin(leases)
)


def _is(build: str, sdk: str) -> ColumnElement[bool]:
    return (toolchains.c.build == build) & (toolchains.c.sdk == sdk)


def listed(tx: Transaction, pairs: Iterable[Pair] | None = None) -> list[Toolchain]:
    """Lists the toolchains that have been asked for, or only these pairs, by build and SDK."""
    rows = tx.all(_LISTED)
    wanted = None if pairs is None else set(pairs)
    rows = [row for row in rows if wanted is None or (row.build, row.sdk) in wanted]
    rows.sort(key=lambda row: (row.build, version_order(row.sdk)))
    return [_toolchain(tx, row) for row in rows]


def _toolchain(tx: Transaction, row: AnyRow) -> Toolchain:
    facts = row.facts and ToolchainFacts.model_validate_json(row.facts)
    build = Build.model_validate_json(row.definition)
    return Toolchain(
        build=row.build,
        sdk=row.sdk,
        state=row.state,
        reason=row.reason,
        facts=facts,
        warning=build.runner_warning(facts),
        why_plain=row.why_plain,
        progress=row.progress and Progress.model_validate_json(row.progress),
        waiting=_why_unproven(tx, build, row.sdk) if row.state == ToolchainState.UNPROVEN else None,
    )


def _why_unproven(tx: Transaction, build: Build, sdk: str) -> str | None:
    if not (workers := presence.workers(tx)):
        return NO_WORKER
    its_sdk = builds_and_sdks.all_sdks(tx).get(sdk)
    return None if any(Able(tx, worker).knows(build, its_sdk) for worker in workers) else nobody_able(workers)


def resolve_sdk_for(tx: Transaction, text: str, builds: Iterable[Build]) -> str:
    """Gives the SDK version that a text names.

    `latest` passes over the SDKs that these builds are not expected to work with.
    """
    known = set(builds_and_sdks.all_sdks(tx))
    if text.strip().lower() != "latest":
        return resolve_sdk(text, known)
    return resolve_sdk(text, known.intersection(*(usable_sdks(tx, build) for build in builds)) or known)


def usable_sdks(tx: Transaction, build: Build) -> list[str]:
    """Lists the SDKs that work with a build, or are expected to and have not been tried, oldest first."""
    states = {each.sdk: each.state for each in listed(tx) if each.build == build.name}
    advised = _advised_sdks(build.source)
    return [
        version
        for version, sdk in builds_and_sdks.all_sdks(tx).items()
        if states.get(version) is not ToolchainState.REFUSED
        and (not advised or version in advised or sdk.root or states.get(version) is ToolchainState.READY)
    ]


def _advised_sdks(release: str) -> set[str]:
    return {version for version, wheel in SDK_WHEELS.items() if wheel.works_with == release}


def request(tx: Transaction, builds: Iterable[Build], sdks: list[str], again: bool = False) -> list[Toolchain]:
    """Asks for a proof of each pair that lacks one, and gives the toolchains.

    A pair that was refused is an error. With `again`, every pair is proven anew instead.
    """
    pairs = []
    for build in builds:
        builds_and_sdks.put_build(tx, build)
        pairs += [(build.name, sdk) for sdk in sdks]
    known = {(each.build, each.sdk): each for each in listed(tx, pairs)}
    for build_name, sdk in pairs:
        toolchain = known.get((build_name, sdk))
        if toolchain is None:
            tx.run(insert(toolchains).values(build=build_name, sdk=sdk, state=ToolchainState.UNPROVEN))
        elif _met_lab_fault(toolchain) or (again and toolchain.state is not ToolchainState.UNPROVEN):
            tx.run(
                update(toolchains)
                .where(_is(build_name, sdk))
                .values(state=ToolchainState.UNPROVEN, reason=None, faults=0)
            )
        elif toolchain.state is ToolchainState.REFUSED:
            raise InputError(toolchain.reason or "refused", "sdks")
    return listed(tx, pairs)


def _met_lab_fault(toolchain: Toolchain) -> bool:
    """Tells whether the lab kept a toolchain from its proof. Release 0.1.0 stored some of those as refusals."""
    if toolchain.state is not ToolchainState.REFUSED:
        return toolchain.state is ToolchainState.UNAVAILABLE
    return bool(host_trouble(Failure(stage=Stage.SETUP, cause=Cause.EXCEPTION, message=toolchain.reason or "")))


def runner_warnings(tx: Transaction) -> dict[str, str]:
    """Gives, by build, the warning that its Android runner may not match it."""
    return {each.build: each.warning for each in listed(tx) if each.warning}


def flagged(tx: Transaction, judgement: Judgement, build: str, sdk: str) -> Judgement:
    """Adds the warning about a build's Android runner, if any, to a phone's judgement.

    So the result keeps the warning, whatever becomes of the build.
    """
    warnings = [
        Diagnostic(kind=RUNNER_COMMIT, signature=RUNNER_COMMIT, blame=Blame.LAB, severity="warning", message=warning)
        for each in listed(tx, [(build, sdk)])
        if (warning := each.warning)
    ]
    return judgement.model_copy(update={"diagnostics": (*judgement.diagnostics, *warnings)})


def forget_proofs(tx: Transaction, of: Literal["build", "sdk"], name: str) -> None:
    """Makes the toolchains of a build or an SDK unproven again, with their known-good programs."""
    known_good.forget(tx, schema.known_good.c[of] == name)
    blank = {"reason": None, "facts": None, "lease_id": None, "faults": 0, "why_plain": None}
    tx.run(update(toolchains).where(toolchains.c[of] == name).values(state=ToolchainState.UNPROVEN, **blank))


def wanted(tx: Transaction, able: Able) -> list[Pair]:
    """Gives the pairs of one build that wait for a proof, and that this worker can try."""
    query = select(toolchains.c.build, toolchains.c.sdk)
    rows = tx.all(query.where(IS_WANTED, able.takes_toolchain(toolchains.c.build, toolchains.c.sdk)))
    return [(row.build, row.sdk) for row in rows if row.build == rows[0].build]


def take(tx: Transaction, pairs: Iterable[Pair], lease_id: int) -> None:
    """Puts the proofs of these pairs in a lease."""
    for build, sdk in pairs:
        tx.run(update(toolchains).where(_is(build, sdk)).values(lease_id=lease_id))


def held_by(tx: Transaction, lease_id: int) -> list[Pair]:
    """Lists the pairs whose proofs a lease has yet to report."""
    return [(row.build, row.sdk) for row in tx.all(select(toolchains).where(toolchains.c.lease_id == lease_id))]


def accept(tx: Transaction, build: str, sdk: str, facts: ToolchainFacts | None, why_plain: str | None = None) -> None:
    """Marks a toolchain as ready, and keeps its proof's versions and any reason against the fast path."""
    values = {"state": ToolchainState.READY, "facts": facts and facts.model_dump_json(), "reason": None}
    tx.run(update(toolchains).where(_is(build, sdk)).values(lease_id=None, why_plain=why_plain, **values))


def bar_from_fast_path(tx: Transaction, build: str, why: str) -> None:
    """Keeps each of a build's toolchains on the plain path until it is proven again."""
    tx.run(update(toolchains).where(toolchains.c.build == build).values(why_plain=why))


def barred_from_fast_path(tx: Transaction) -> dict[Pair, str]:
    """Gives the toolchains that may not take the fast path, each with the reason."""
    return {(row.build, row.sdk): row.why_plain for row in tx.all(_BARRED)}


def refuse(tx: Transaction, build: str, sdk: str, facts: ToolchainFacts | None, cause: str) -> None:
    """Marks a toolchain as refused, with a reason that names other pairs that should work."""
    name = f"The build {build}" if facts and facts.executorch != build else f"ExecuTorch {build}"
    reason = f"{name} does not work with QNN SDK {sdk}, so the pair gets no work. On a tiny model: {cause}"
    values = {"facts": facts and facts.model_dump_json(), "reason": reason + _advice(tx, build, sdk, facts)}
    tx.run(update(toolchains).where(_is(build, sdk)).values(state=ToolchainState.REFUSED, lease_id=None, **values))


def _advice(tx: Transaction, build: str, sdk: str, facts: ToolchainFacts | None) -> str:
    proven = listed(tx)
    ready = [each for each in proven if each.state is ToolchainState.READY]
    refused = {each.sdk for each in proven if each.build == build and each.state is ToolchainState.REFUSED}
    builds = {each.build for each in ready if each.sdk == sdk}
    builds |= {SDK_WHEELS[sdk].works_with} if sdk in SDK_WHEELS else set()
    sdks = {each.sdk for each in ready if each.build == build} | _advised_sdks(facts.executorch if facts else build)
    advice = ""
    if other_builds := sorted(builds - {build}):
        advice += f" SDK {sdk} works with ExecuTorch {other_builds[0]} (--build {other_builds[0]})."
    if other_sdks := sorted(sdks - refused - {sdk}, key=version_order):
        advice += f" {build} works with SDK {', '.join(other_sdks)}."
    return advice


def give_back(tx: Transaction, build: str, sdk: str, fault: str | None) -> None:
    """Takes an unfinished proof out of its lease. After too many faults the toolchain is unavailable."""
    faults = tx.value(select(toolchains.c.faults).where(_is(build, sdk))) + (fault is not None)
    values = {"lease_id": None, "faults": faults}
    if faults >= MAX_ATTEMPTS:
        reason = f"The build {build} with QNN SDK {sdk} could not be set up: {fault}"
        values |= {"state": ToolchainState.UNAVAILABLE, "reason": reason}
    tx.run(update(toolchains).where(_is(build, sdk)).values(values))

"""Keeps the known-good programs that phones are checked with: the toolchains' tiny model, for each SoC.

    unproven ─▶ ready      a worker compiled it, and it gave the right numbers on the emulator
             ─▶ refused    it did not, or the lab failed three times; the next job for phones asks again

One is asked for when a phone first needs it.

Invariants: there is at most one for a build, SDK and SoC. It is made only once its toolchain is ready, and in one lease
at a time. This module alone changes them. It does not hand out their leases, which `work.known_good_work` does, nor
check phones, which `work.check_work` does.
"""

from sqlalchemy import ColumnElement, exists, insert, select, update

from hexrig.case import Expectation
from hexrig.judging.judge import judge
from hexrig.judging.lab_faults import lab_fault
from hexrig.observation import CompileObservation, ExecuteObservation
from hexrig.result import Verdict
from hexrig.toolchain import ToolchainState
from hexrig.work import PROOF_PRECISION
from hexrig_service.lab.ability_matching import Able
from hexrig_service.lab.phone_health import Pair
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import known_good, toolchains
from hexrig_service.store.states import MAX_ATTEMPTS

CASE_NAME = "known-good"
IS_WANTED = (
    (known_good.c.state == ToolchainState.UNPROVEN)
    & known_good.c.lease_id.is_(None)
    & exists().where(
        toolchains.c.build == known_good.c.build,
        toolchains.c.sdk == known_good.c.sdk,
        toolchains.c.state == ToolchainState.READY,
    )
)


def find(tx: Transaction, pair: Pair, soc: str) -> AnyRow | None:
    """Gives the known-good program for a toolchain and SoC, or None if none has been asked for."""
    return tx.first(select(known_good).filter_by(build=pair[0], sdk=pair[1], soc=soc))


def request(tx: Transaction, pair: Pair, soc: str) -> AnyRow:
    """Gives the known-good program for a toolchain and SoC, and asks for it to be made if there is none."""
    row = {"build": pair[0], "sdk": pair[1], "soc": soc, "state": ToolchainState.UNPROVEN}
    return find(tx, pair, soc) or tx.run(insert(known_good).returning(known_good), row).one()


def compiled(program: AnyRow) -> CompileObservation:
    """Gives a ready program's compile observation, which names its file, inputs and references."""
    return CompileObservation.model_validate_json(program.facts)


def forget(tx: Transaction, which: ColumnElement[bool]) -> None:
    """Makes the programs that meet a condition unproven again, so that they are made anew."""
    tx.run(update(known_good).where(which).values(state=ToolchainState.UNPROVEN, reason=None, lease_id=None, faults=0))


def retry_refused(tx: Transaction) -> None:
    """Asks again for every program that could not be made."""
    forget(tx, known_good.c.state == ToolchainState.REFUSED)


def wanted(tx: Transaction, able: Able) -> AnyRow | None:
    """Gives a program that waits to be made, and that this worker can make."""
    can_make = able.takes_toolchain(known_good.c.build, known_good.c.sdk)
    return tx.first(select(known_good).where(IS_WANTED, can_make).limit(1))


def take(tx: Transaction, program: AnyRow, lease_id: int) -> None:
    """Puts the making of a program in a lease."""
    tx.run(update(known_good).where(known_good.c.id == program.id).values(lease_id=lease_id))


def held_by(tx: Transaction, lease_id: int) -> AnyRow | None:
    """Gives the program that a lease is making, if any."""
    return tx.first(select(known_good).where(known_good.c.lease_id == lease_id))


def fault_in(
    store: ArtifactStore, soc: str, program: CompileObservation, executed: ExecuteObservation | None
) -> str | None:
    """Says what is wrong with a run of the tiny model, on the emulator or on a phone. Gives None if it passed."""
    if fault := lab_fault(program, store.read) or (executed and lab_fault(executed, store.read)):
        return fault
    judgement = judge(PROOF_PRECISION, soc, Expectation(), program, executed, store.read)
    return None if judgement.verdict is Verdict.PASS else judgement.summary


def accept(tx: Transaction, program: AnyRow, observation: CompileObservation) -> None:
    """Marks a program as ready, and keeps its compile observation."""
    _set(tx, program, state=ToolchainState.READY, facts=observation.model_dump_json(exclude_none=True))


def give_back(tx: Transaction, program: AnyRow, fault: str | None) -> None:
    """Takes an unmade program out of its lease. A fault uses an attempt, and after the last the program is refused."""
    faults = program.faults + (fault is not None)
    if faults < MAX_ATTEMPTS:
        _set(tx, program, faults=faults)
    else:
        what = f"the build {program.build} and SDK {program.sdk}"
        reason = f"No known-good program to check a phone with could be made for {program.soc} with {what}: {fault}"
        _set(tx, program, state=ToolchainState.REFUSED, reason=reason)


def _set(tx: Transaction, program: AnyRow, **values: object) -> None:
    tx.run(update(known_good).where(known_good.c.id == program.id).values(lease_id=None, **values))

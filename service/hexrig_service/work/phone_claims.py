"""What a phone gets next: a remedy, a check, or cells. It holds one lease at most, whichever agent asks."""

from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import ColumnElement, exists, false, func, or_, select

from hexrig.cell import RunOn
from hexrig.toolchain import Build, Sdk, ToolchainState
from hexrig.work import CHECK_CELL, ExecuteBatch, Limits
from hexrig_service.lab import builds_and_sdks, known_good, phones, toolchains
from hexrig_service.lab.phone_health import Health, Kit, Pair
from hexrig_service.lab.phone_matching import LabPhone
from hexrig_service.queue import jobs, leases, turns
from hexrig_service.queue.leases import Applicant
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import attempts, batches, cells, steps
from hexrig_service.work import offers
from hexrig_service.work.offers import Granted

# A tiny model that takes longer than this has hung.
CHECK_TIMEOUT_S = 60.0


@dataclass
class PhoneClaim:
    tx: Transaction
    claim: Applicant
    phone: LabPhone
    soc: str
    period_s: float
    limits: Limits
    needs_worker: bool = False
    """It is waiting for a known-good program."""

    def serve(self) -> Granted | None:
        if self.phone.seen.problem or phones.is_busy(self.tx, self.phone.serial):
            return None
        health = self.phone.health
        if health.remedy and health.last_tried:
            phones.change_health(self.tx, self.phone.serial, Health.after_remedy)
            build, sdk = self._builds[health.last_tried[0]], self._sdks[health.last_tried[1]]
            batch = ExecuteBatch(build=build, sdk=sdk, executions=(), limits=self.limits, remedy=health.remedy)
            return leases.grant(self.tx, self.claim, None, self.period_s), batch
        if health.owed:
            if kit := self._kit(health.owed):
                return self._check(kit)
            self.phone = phones.change_health(self.tx, self.phone.serial, lambda each: each.after_doubt(None))
        if health.is_quarantined and self.phone.is_open_to(None, self.tx.now):
            for pair in (health.last_good, health.last_tried):
                if pair and (kit := self._kit(pair)):
                    return self._check(kit)
        return next(filter(None, map(self._serve_job, turns.jobs_in_turn(self.tx, self.soc))), None)

    def _serve_job(self, job: AnyRow) -> Granted | None:
        plan = jobs.plan_of(job)
        is_for_it = plan.run_on is RunOn.DEVICE and self.soc in plan.socs and self.phone.fits(self.soc, plan.phones)
        if not (is_for_it and self.phone.is_open_to(job.submitter, self.tx.now)):
            return None
        kits = {pair: kit for pair in plan.runtime_pairs if (kit := self._kit(pair))}
        takeable = or_(false(), *(self._may_take(job, plan, kit) for kit in kits.values()))
        if not (chosen := offers.choose(self.tx, job.id, plan, self.soc, takeable)):
            return None
        kit = kits[chosen[0].build, chosen[0].runtime_sdk]
        if kit.key not in self.phone.health.passed:
            return self._check(kit)
        return offers.lease_steps(self.tx, self.claim, job, chosen, self.soc, self.period_s)

    def _may_take(self, job: AnyRow, plan: jobs.Plan, kit: Kit) -> ColumnElement[bool]:
        """A step that failed on this phone is left to the others, while there is one that it has not tried."""
        others = [
            phone.serial
            for phone in self._lab
            if phone.serial != self.phone.serial
            and phone.fits(self.soc, plan.phones)
            and phone.can_take_over(kit, job.submitter, self.tx.now)
        ]
        is_its = attempts.c.cell_id == steps.c.cell_id
        tried_here = exists().where(is_its, attempts.c.serial == self.phone.serial)
        others_tried = select(func.count(attempts.c.serial.distinct())).where(is_its, attempts.c.serial.in_(others))
        is_its_turn = (steps.c.faults == 0) | ~tried_here | (others_tried.scalar_subquery() == len(others))
        return (batches.c.build == kit.build) & (cells.c.runtime_sdk == kit.sdk) & is_its_turn

    def _kit(self, pair: Pair) -> Kit | None:
        """None where this phone cannot be checked with that toolchain at present."""
        build, sdk = self._builds[pair[0]], self._sdks[pair[1]]
        kit, program = builds_and_sdks.kit(build, sdk, self.soc), known_good.find(self.tx, pair, self.soc)
        is_refused = any(each and each.reason for each in (program, *toolchains.listed(self.tx, [pair])))
        is_unusable = builds_and_sdks.missing_android_files(build, sdk, self.soc) or self.phone.health.bars(
            kit, self.tx.now
        )
        return None if is_refused or is_unusable else kit

    def _check(self, kit: Kit) -> Granted | None:
        program = known_good.request(self.tx, kit.pair, self.soc)
        if program.state != ToolchainState.READY:
            self.needs_worker = program.lease_id is None
            return None
        build, sdk = self._builds[kit.build], self._sdks[kit.sdk]
        batch = ExecuteBatch(
            build=build,
            sdk=sdk,
            executions=(offers.execution(CHECK_CELL, known_good.CASE_NAME, self.soc, known_good.compiled(program)),),
            limits=self.limits.model_copy(update={"timeout_s": CHECK_TIMEOUT_S}),
            android_files=builds_and_sdks.android_files(build, sdk, self.soc),
        )
        check = leases.Check(kit=kit, soc=self.soc, program=known_good.compiled(program))
        return leases.grant(self.tx, self.claim, None, self.period_s, check), batch

    @cached_property
    def _builds(self) -> dict[str, Build]:
        return builds_and_sdks.all_builds(self.tx)

    @cached_property
    def _sdks(self) -> dict[str, Sdk]:
        return builds_and_sdks.all_sdks(self.tx)

    @cached_property
    def _lab(self) -> list[LabPhone]:
        return phones.listed(self.tx)

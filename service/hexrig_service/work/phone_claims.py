"""Decides what a phone gets next: a remedy, a check, cells or a study's dump.

It holds one lease at most, whichever agent asks.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import ColumnElement, exists, false, func, or_, select

from hexrig.abilities import TENSOR_DUMP
from hexrig.cell import RunOn
from hexrig.toolchain import Build, Sdk
from hexrig.work import Presence
from hexrig_service.lab import builds_and_sdks, known_good, phones, presence, toolchains
from hexrig_service.lab.ability_matching import Able
from hexrig_service.lab.phone_health import Kit, Pair
from hexrig_service.lab.phone_matching import LabPhone
from hexrig_service.queue import jobs, studies, turns
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.store.schema import attempts, batches, cells, steps
from hexrig_service.triage import dump_phones
from hexrig_service.triage.origin import Origin
from hexrig_service.work import check_work, dump_work, offers, step_work
from hexrig_service.work.applicant import Applicant, Granted


@dataclass
class PhoneClaim:
    """An agent's claim for one phone, within the transaction that answers it."""

    tx: Transaction
    applicant: Applicant
    phone: LabPhone
    soc: str

    def serve(self) -> Granted | None:
        """Grants the phone's next lease, if any: a remedy first, then a check that it needs, then a job's cells."""
        if self.phone.seen.problem or phones.is_busy(self.tx, self.phone.serial):
            return None
        health = self.phone.health
        if health.remedy and health.last_tried:
            return check_work.claim_remedy(self.applicant, health.remedy, health.last_tried)
        if health.owed:
            if kit := self._kit(health.owed):
                return check_work.claim(self.applicant, kit, self.soc)
            self.phone = phones.change_health(self.tx, self.phone.serial, lambda each: each.after_doubt(None))
        if health.is_quarantined and self.phone.is_open_to(None, self.tx.now):
            for pair in (health.last_good, health.last_tried):
                if pair and (kit := self._kit(pair)):
                    return check_work.claim(self.applicant, kit, self.soc)
        in_turn = turns.jobs_in_turn(self.tx, self.soc)
        return (
            self._serve_jobs(job for job in in_turn if job.priority > studies.PRIORITY)
            or self._serve_study()
            or self._serve_jobs(job for job in in_turn if job.priority <= studies.PRIORITY)
        )

    def _serve_jobs(self, in_turn: Iterable[JobRow]) -> Granted | None:
        return next(filter(None, map(self._serve_job, in_turn)), None)

    def _serve_study(self) -> Granted | None:
        for triage in studies.awaiting_phones(self.tx) if TENSOR_DUMP not in self.applicant.able.lacking else ():
            origin = Origin.of(self.tx, triage.cell_id)
            is_for_it = self.phone.serial in dump_phones.choose(self.tx, origin, triage.submitter).serials
            if is_for_it and (kit := self._kit((origin.result.build, origin.result.runtime_sdk))):
                if kit.key not in self.phone.health.passed:
                    return check_work.claim(self.applicant, kit, self.soc)
                return dump_work.accept(self.applicant, triage, origin)
        return None

    def _serve_job(self, job: JobRow) -> Granted | None:
        plan = jobs.plan_of(job)
        is_for_it = plan.run_on is RunOn.DEVICE and self.soc in plan.socs and self.phone.fits(self.soc, plan.phones)
        if not (
            is_for_it and self.phone.is_open_to(job.submitter, self.tx.now) and self.applicant.able.knows(plan.latency)
        ):
            return None
        kits = {pair: kit for pair in plan.runtime_pairs if (kit := self._kit(pair))}
        takeable = or_(false(), *(self._may_take(job, plan, kit) for kit in kits.values()))
        if not (offer := offers.choose(self.tx, job, self.soc, takeable & self.applicant.able.takes_program())):
            return None
        kit = kits[offer.runtime_pair]
        if kit.key not in self.phone.health.passed:
            return check_work.claim(self.applicant, kit, self.soc)
        return step_work.accept(self.applicant, offer)

    def _may_take(self, job: JobRow, plan: jobs.Plan, kit: Kit) -> ColumnElement[bool]:
        """Gives the condition for the steps that this phone may run with a kit.

        A step that failed on this phone is left to the others, while there is one that it has not tried.
        """
        unable = {agent.name for agent in self._agents if not Able(self.tx, agent).drives(self._builds[kit.build])}
        others = [
            phone.serial
            for phone in self._lab
            if phone.serial != self.phone.serial
            and phone.agent not in unable
            and phone.fits(self.soc, plan.phones)
            and phone.can_take_over(kit, job.submitter, self.tx.now)
        ]
        is_its = attempts.c.cell_id == steps.c.cell_id
        tried_here = exists().where(is_its, attempts.c.serial == self.phone.serial)
        others_tried = select(func.count(attempts.c.serial.distinct())).where(is_its, attempts.c.serial.in_(others))
        is_its_turn = (steps.c.faults == 0) | ~tried_here | (others_tried.scalar_subquery() == len(others))
        return (batches.c.build == kit.build) & (cells.c.runtime_sdk == kit.sdk) & is_its_turn

    def _kit(self, pair: Pair) -> Kit | None:
        """Gives a toolchain's kit, or None if this phone cannot be checked with it at present."""
        build, sdk = self._builds[pair[0]], self._sdks[pair[1]]
        kit, program = builds_and_sdks.kit(build, sdk, self.soc), known_good.find(self.tx, pair, self.soc)
        is_refused = any(each and each.reason for each in (program, *toolchains.listed(self.tx, [pair])))
        is_unusable = builds_and_sdks.missing_android_files(build, sdk, self.soc) or self.phone.health.bars(
            kit, self.tx.now
        )
        able = self.applicant.able
        return None if is_refused or is_unusable or not (able.drives(build) and able.knows(sdk)) else kit

    @cached_property
    def _builds(self) -> dict[str, Build]:
        return builds_and_sdks.all_builds(self.tx)

    @cached_property
    def _sdks(self) -> dict[str, Sdk]:
        return builds_and_sdks.all_sdks(self.tx)

    @cached_property
    def _agents(self) -> list[Presence]:
        return presence.live(self.tx, "agent")

    @cached_property
    def _lab(self) -> list[LabPhone]:
        return phones.listed(self.tx)

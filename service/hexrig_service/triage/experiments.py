"""Plans the experiments that this lab can run on a failing cell, submits them as ordinary jobs, and reads them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hexrig.case import ProgramCase
from hexrig.cell import RunOn
from hexrig.errors import InputError
from hexrig.findings import TRIAGE_LABEL, Experiment, Outcome, Varied
from hexrig.job import JobRequest, JobState, Purpose
from hexrig.observation import Executor
from hexrig.recipe import Recipe
from hexrig.result import Verdict
from hexrig.toolchain import ToolchainState
from hexrig.triage.conclusion import what_matters
from hexrig.triage.likeness import outcome_of
from hexrig.values.sdks import SDK_WHEELS, version_order
from hexrig.values.socs import HTP_ARCH_BY_SOC
from hexrig_service.lab import builds_and_sdks, phones, toolchains
from hexrig_service.lab.phone_matching import LabPhone
from hexrig_service.queue import jobs
from hexrig_service.queue.studies import PRIORITY
from hexrig_service.results import results
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.submit import submission
from hexrig_service.triage.origin import Origin

# One for each HTP architecture from v69.
OTHER_SOCS = ("SM8450", "SM8550", "SM8650", "SM8750", "SM8850")
MAX_OTHER_BUILDS = 2
READY_PROGRAM = "A ready .pte can't be compiled again."
BRIEF = "The triage was told to be brief."
NEEDLESS = "It could not change the conclusion."


@dataclass(frozen=True)
class _Planned:
    """One job, with a cell for each value. Without values there is no job, and `why_not` says so."""

    varied: Varied
    values: list[str]
    changes: dict[str, Any] = field(default_factory=dict)
    why_not: str = ""


def submit_for(
    tx: Transaction, service: Service, triage_id: int, submitter: str, fields: dict[str, Any], priority: int = PRIORITY
) -> JobRow:
    """Submits a job of a triage's, with the triage's label and low priority."""
    own = {"name": f"triage {triage_id}", "labels": {TRIAGE_LABEL: str(triage_id)}, "priority": priority}
    return submission.submit_in(tx, service, JobRequest.model_validate(fields | own), submitter, Purpose.TRIAGE)


def submit_all(
    tx: Transaction, service: Service, triage_id: int, submitter: str, origin: Origin, is_brief: bool
) -> list[Experiment]:
    """Submits a triage's experiments, and lists them. One that cannot run or matter is skipped, with the reason."""
    experiments = []
    plan = list(_Lab(tx, origin, submitter, is_brief).plan())
    unrun = [Experiment(varied=planned.varied, value="") for planned in plan if planned.values]
    matters = what_matters(origin.result, unrun, origin.thresholds.min_sqnr_float_db)
    for planned in plan:
        fields, varied = origin.request(**planned.changes), planned.varied
        try:
            job = (
                submit_for(tx, service, triage_id, submitter, fields) if planned.values and varied in matters else None
            )
            why_not = planned.why_not if varied in matters else NEEDLESS
        except InputError as error:
            job, why_not = None, error.message
        if job is None:
            value = ", ".join(planned.values)
            experiments.append(Experiment(varied=varied, value=value, outcome=Outcome.SKIPPED, summary=why_not))
            continue
        experiments += [
            Experiment(
                varied=varied,
                value=value,
                sdk=value if value in fields["sdks"] else fields["sdks"][0],
                soc=value if value in fields["socs"] else fields["socs"][0],
                run_on=fields["run_on"],
                job=job.public_id,
            )
            for value in planned.values
        ]
    return experiments


def as_run(tx: Transaction, origin: Origin, experiment: Experiment) -> Experiment:
    """Gives a planned experiment with what its job has shown."""
    if experiment.job is None:
        return experiment
    job = jobs.find(tx, experiment.job)
    for result in results.of_job(tx, job.id):
        if (result.sdk, result.soc) == (experiment.sdk, experiment.soc):
            outcome = outcome_of(origin.result, result, origin.thresholds.min_sqnr_float_db)
            found = {"outcome": outcome, "summary": result.summary, "result": result.id, "verdict": result.verdict}
            return experiment.model_copy(update=found)
    if job.state != JobState.CANCELLED:
        return experiment
    if job.reason == NEEDLESS:
        return experiment.model_copy(update={"outcome": Outcome.SKIPPED, "summary": NEEDLESS})
    summary = f"It was not run: {job.reason or 'its job was cancelled'}"
    return experiment.model_copy(update={"outcome": Outcome.NO_ANSWER, "summary": summary})


def needless_jobs(tx: Transaction, origin: Origin, planned: list[Experiment]) -> set[str]:
    """Names the jobs of the waiting experiments that can no longer change the conclusion."""
    experiments = [as_run(tx, origin, each) for each in planned]
    matters = what_matters(origin.result, experiments, origin.thresholds.min_sqnr_float_db)
    waiting = [each for each in experiments if each.outcome is Outcome.WAITING]
    return {each.job for each in waiting if each.job and each.varied not in matters}


class _Lab:
    def __init__(self, tx: Transaction, origin: Origin, submitter: str, is_brief: bool) -> None:
        self._is_brief = is_brief
        self._tx = tx
        self._origin = origin
        self._result = origin.result
        self._submitter = submitter
        self._toolchains = toolchains.listed(tx)
        self._sdks = builds_and_sdks.all_sdks(tx)
        self._is_ready_program = isinstance(origin.case, ProgramCase)
        self._off_phones = {"run_on": RunOn.EMULATOR} if origin.ran_on_phone else {}

    def plan(self) -> Iterator[_Planned]:
        result = self._result
        # The emulator's numbers are the same each time; a crash, a timeout or a phone need not be.
        if self._origin.ran_on_phone or result.verdict in (Verdict.COMPILE_ERROR, Verdict.RUN_ERROR):
            yield _Planned(Varied.NOTHING, ["unchanged"], {"fresh": True})
        yield from self._other_sdks()
        if self._is_ready_program:
            yield from (_Planned(each, [], why_not=READY_PROGRAM) for each in (Varied.PRECISION, Varied.SOC))
        elif self._is_brief:
            yield from (_Planned(each, [], why_not=BRIEF) for each in (Varied.PRECISION, Varied.SOC))
        else:
            yield self._fp16()
            yield from self._other_socs()
        yield from self._other_builds()
        yield from self._other_executors()

    def _fp16(self) -> _Planned:
        recipe = self._origin.recipe
        if recipe.precision == "fp16":
            return _Planned(Varied.PRECISION, [], why_not="It is not quantized.")
        fp16 = Recipe.model_validate(recipe.options | {"precision": "fp16"})
        return _Planned(Varied.PRECISION, ["fp16"], {"recipes": [fp16]} | self._off_phones)

    def _other_sdks(self) -> Iterator[_Planned]:
        result = self._result
        states = {each.sdk: each.state for each in self._toolchains if each.build == result.build}
        others = [
            version
            for version, sdk in self._sdks.items()
            if version != result.runtime_sdk
            and states.get(version) is not ToolchainState.REFUSED
            and (version in states or sdk.root or SDK_WHEELS[version].works_with == result.executorch)
            and (states.get(version) is ToolchainState.READY or not self._is_brief)
        ]
        if not others:
            yield _Planned(
                Varied.SDK,
                [],
                why_not=f"No other SDK is {'proven' if self._is_brief else 'known'} to work with {result.build}.",
            )
        on_phone = [version for version in others if self._phones(result.soc, version) and self._origin.ran_on_phone]
        for version in on_phone:
            yield _Planned(Varied.SDK, [version], {"sdks": [version], "runtime_sdk": None})
        # The cells of one job share their lowering, but an SDK that fails its proof cancels its job.
        rest = [version for version in others if version not in on_phone]
        proven = [version for version in rest if states.get(version) is ToolchainState.READY]
        for versions in filter(None, (proven, *([version] for version in rest if version not in proven))):
            yield _Planned(Varied.SDK, versions, {"sdks": versions} | self._off_phones)

    def _other_socs(self) -> Iterator[_Planned]:
        own_arch = HTP_ARCH_BY_SOC[self._result.soc]
        socs = [soc for soc in OTHER_SOCS if HTP_ARCH_BY_SOC[soc] != own_arch]
        on_phone = {}
        if self._origin.ran_on_phone:
            lab_socs = {phone.soc for phone in phones.listed(self._tx) if phone.soc} - {self._result.soc}
            on_phone = {soc: found[0] for soc in sorted(lab_socs) if (found := self._phones(soc))}
        for soc, phone in on_phone.items():
            yield _Planned(Varied.SOC, [soc], {"socs": [soc], "serial": phone.serial})
        if rest := [soc for soc in socs if soc not in on_phone]:
            yield _Planned(Varied.SOC, rest, {"socs": rest} | self._off_phones)

    def _other_builds(self) -> Iterator[_Planned]:
        """Plans runs with other releases that the lab has proven.

        Installing a new one takes gigabytes, and other builds are private.
        """
        builds, result = builds_and_sdks.all_builds(self._tx), self._result
        proven: dict[str, list[str]] = {}
        for each in self._toolchains:
            if each.state is ToolchainState.READY and each.build != result.build:
                proven.setdefault(each.build, []).append(each.sdk)
        releases = sorted((name for name in proven if builds[name].kind == "release"), key=version_order)
        if not releases:
            why_not = "The lab has proven no other release; `hexrig toolchain add --executorch VERSION` does."
            yield _Planned(Varied.BUILD, [], why_not=why_not)
        for name in releases[-MAX_OTHER_BUILDS:]:
            sdk = result.sdk if result.sdk in proven[name] else proven[name][-1]
            yield _Planned(Varied.BUILD, [name], {"builds": [name], "sdks": [sdk]} | self._off_phones)

    def _other_executors(self) -> Iterator[_Planned]:
        result = self._result
        found = self._phones(result.soc)
        if self._origin.ran_on_phone:
            yield _Planned(Varied.EXECUTOR, ["emulator"], self._off_phones)
            serials = [phone.serial for phone in found if phone.serial != result.serial][:1]
            why_not = f"No second phone with {result.soc} is ready for this toolchain."
            yield _Planned(Varied.PHONE, serials, {"serial": next(iter(serials), None)}, why_not)
        elif result.executor is Executor.NONE:
            yield _Planned(Varied.EXECUTOR, [], why_not="Nothing was run.")
        elif found:
            yield _Planned(Varied.EXECUTOR, ["phone"], {"run_on": RunOn.DEVICE, "serial": found[0].serial})
        else:
            yield _Planned(Varied.EXECUTOR, [], why_not=f"No phone with {result.soc} is ready for this toolchain.")

    def _phones(self, soc: str, sdk_version: str | None = None) -> list[LabPhone]:
        return phones_like(self._tx, self._origin, self._submitter, soc, sdk_version)


def phones_like(
    tx: Transaction, origin: Origin, submitter: str, soc: str, sdk_version: str | None = None, may_rest: bool = False
) -> list[LabPhone]:
    """Lists the ready phones that the failing job could have had, and with `may_rest` also the hot and flat ones.

    A virtual phone stands in only for another.
    """
    result = origin.result
    build = builds_and_sdks.build_named(tx, result.build)
    sdk = builds_and_sdks.all_sdks(tx)[sdk_version or result.runtime_sdk]
    if builds_and_sdks.missing_android_files(build, sdk, soc):
        return []
    kit, choice = builds_and_sdks.kit(build, sdk, soc), origin.plan.phones.model_copy(update={"serial": None})
    executor = result.executor if origin.ran_on_phone else Executor.DEVICE
    return [
        phone
        for phone in phones.listed(tx)
        if (phone.fits(soc, choice) or (phone.serial, soc) == (result.serial, result.soc))
        and phone.seen.executor is executor
        and phone.is_worth_waiting_for(kit, tx.now)
        and phone.is_open_to(submitter, tx.now)
        and (may_rest or not phone.seen.problem)
    ]

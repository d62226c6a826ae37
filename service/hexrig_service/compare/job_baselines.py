"""Finds a job's baseline: the results that its selector picked at submission, and the cells run to fill its gaps."""

from collections.abc import Sequence

from hexrig.cell import CellKey, RunOn
from hexrig.compare.change_rules import was_tested_otherwise
from hexrig.compare.pairing import pair_up
from hexrig.compare.selector import Selector, parse_selector
from hexrig.compare.standing import Standing
from hexrig.errors import InputError
from hexrig.job import Purpose
from hexrig.observation import Executor
from hexrig_service.lab import builds_and_sdks, toolchains
from hexrig_service.lab.phone_matching import PhoneChoice
from hexrig_service.queue import job_creation, jobs
from hexrig_service.queue.job_cases import LOOKUP_CHUNK
from hexrig_service.queue.job_creation import Choice
from hexrig_service.results import standings
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow


def with_bases(tx: Transaction, job: JobRow) -> list[tuple[Standing | None, Standing | None]]:
    """Gives, for each of a job's cells, its result in the baseline and its latest run in the job."""
    plan = jobs.plan_of(job)
    if plan.baseline is None:
        raise InputError(f"the job {job.public_id} was submitted without a baseline; use /compare")
    base, own = parse_selector(plan.baseline), Selector({"job": job.public_id})
    candidates = standings.picked(tx, own)
    bases = _stored(tx, base, plan.baseline_at or job.created_at, candidates)
    if not plan.fill_baseline:
        return pair_up(base, bases, own, candidates, for_gate=True)
    for follow_up in jobs.follow_ups_of(tx, job.id):
        if follow_up.purpose == Purpose.BASELINE:
            bases += standings.picked(tx, Selector({"job": follow_up.public_id}))
    by_cell = {(cell.key, cell.case_digest): cell for cell in bases}
    in_order = sorted(candidates, key=CellKey.of)
    return [(by_cell.get((_counterpart(cell.key, base), cell.case_digest)), cell) for cell in in_order]


def _stored(tx: Transaction, base: Selector, until: float, candidates: Sequence[Standing]) -> list[Standing]:
    names = sorted({cell.case for cell in candidates})
    chunks = (names[start : start + LOOKUP_CHUNK] for start in range(0, len(names), LOOKUP_CHUNK))
    return [cell for chunk in chunks for cell in standings.picked(tx, base, until, cases=chunk)]


def _counterpart(cell: CellKey, base: Selector) -> CellKey:
    """Gives the same cell with the SDK, build, SoC and executor that the selector names."""
    sdk, run_on = base.terms.get("sdk", cell.sdk), RunOn(base.terms.get("executor", cell.run_on))
    build, soc = base.terms.get("build", cell.build), base.terms.get("soc", cell.soc)
    return cell._replace(build=build, sdk=sdk, runtime_sdk=sdk, soc=soc, run_on=run_on)


def missing(tx: Transaction, job: JobRow) -> tuple[list[Choice], jobs.Plan]:
    """Gives the baseline's cells that have no conclusive result yet, and the plan to run them with."""
    plan = jobs.plan_of(job)
    base, choices = parse_selector(plan.baseline or ""), job_creation.choices_of(tx, job.id)
    wanted = [
        Choice(_counterpart(cell.key, base), choices[cell.id].case_id)
        for before, cell in with_bases(tx, job)
        if cell and cell.verdict.is_conclusive and not (before and _is_answer_for(before, cell))
    ]
    run_on = RunOn(base.terms.get("executor", plan.run_on))
    off_phones = {} if run_on is RunOn.DEVICE else {"phones": PhoneChoice(), "latency": None}
    return list(dict.fromkeys(wanted)), plan.model_copy(update={"run_on": run_on, "runtime_sdk": None} | off_phones)


def _is_answer_for(base: Standing, candidate: Standing) -> bool:
    return base.verdict.is_conclusive and not was_tested_otherwise(base, candidate)


def prepare_filling(tx: Transaction, plan: jobs.Plan) -> None:
    """Refuses a baseline whose missing cells cannot be run, and otherwise asks for its toolchains."""
    base = parse_selector(plan.baseline or "")
    terms = base.terms
    if "job" in terms or base.labels or terms.get("executor") == Executor.VIRTUAL:
        raise InputError(
            f"{base} names past runs, not what to run with, so its missing cells can't be run; "
            "use a baseline of sdk:, build:, soc: or executor: alone, or do without filling it"
        )
    own = {"sdk": plan.sdks, "build": plan.builds, "soc": plan.socs, "executor": [plan.run_on.value]}
    if not plan.runtime_sdk and all(value in own[kind] for kind, value in terms.items()):
        raise InputError(f"the job itself runs {base}, so those cells would be set against themselves")
    for name, sdk in plan.baseline_pairs:
        build = builds_and_sdks.build_named(tx, name)
        if "build" not in terms and build.kind != "release":
            raise InputError(f"{base} picks releases, and {name} is none; add build:{name} or a release's build: to it")
        toolchains.request(tx, [build], [sdk])

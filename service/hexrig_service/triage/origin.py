"""Reads the result that a triage or a repro starts from, with all that made it."""

from dataclasses import dataclass
from typing import Any

from hexrig.case import Case, Expectation
from hexrig.cell import RunOn
from hexrig.judging.accuracy import Thresholds
from hexrig.recipe import Recipe
from hexrig.result import Result
from hexrig_service.queue import jobs
from hexrig_service.results import cell_facts, results
from hexrig_service.store.database import Transaction


@dataclass(frozen=True)
class Origin:
    """A result with the case, the recipe and the job's plan that it came from."""

    result: Result
    case: Case
    recipe: Recipe
    plan: jobs.Plan

    @classmethod
    def of(cls, tx: Transaction, result_id: int) -> "Origin":
        """Reads a result's origin, or raises NotFoundError."""
        result = results.by_id(tx, result_id)
        cell = cell_facts.cell_by_id(tx, result_id)
        return cls(result, cell.case, cell.recipe, jobs.plan_of(jobs.by_id(tx, cell.job_id)))

    @property
    def expect(self) -> Expectation:
        """Gives what the case expects, or the defaults."""
        return self.case.expect or Expectation()

    @property
    def thresholds(self) -> Thresholds:
        """Gives the limits of accuracy for this case at this precision."""
        return Thresholds.of(self.recipe.precision, self.expect)

    @property
    def ran_on_phone(self) -> bool:
        """Tells whether the program reached a phone, real or virtual."""
        return self.result.serial is not None

    def request(self, **changes: Any) -> dict[str, Any]:
        """Gives the fields of a request for a job of this one cell, with these changes."""
        result, phones = self.result, self.plan.phones
        # What failed before it reached a phone needs none to fail again.
        never_reached = result.run_on is RunOn.DEVICE and not self.ran_on_phone
        fields = {
            "cases": [self.case],
            "recipes": [self.recipe],
            "socs": [result.soc],
            "sdks": [result.sdk],
            "builds": [result.build],
            "run_on": RunOn.NONE if never_reached else result.run_on,
            "plain": self.plan.plain,
            "timeout_s": self.plan.limits.timeout_s,
            "memory_mb": self.plan.limits.memory_mb,
        } | changes
        if fields["run_on"] is not RunOn.DEVICE:
            return fields
        runtime_sdk = None if result.runtime_sdk == result.sdk else result.runtime_sdk
        return {"serial": result.serial, "pool": phones.pool, "runtime_sdk": runtime_sdk} | fields

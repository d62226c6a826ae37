"""Gathers all that is stored of one result for its page, and says how to run its cell again."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from markupsafe import Markup

from hexrig.attempt import Attempt
from hexrig.case import Case, Expectation, ExportedCase, ProgramCase, SourceCase
from hexrig.cell import RunOn
from hexrig.errors import NotFoundError
from hexrig.files import Manifest, manifest_of
from hexrig.inputs.recipe_options import as_typed
from hexrig.job import JobRequest
from hexrig.judging.accuracy.thresholds import Thresholds, at_precision
from hexrig.observation import MAX_READ_BYTES, Blob, CompileObservation
from hexrig.recipe import Recipe
from hexrig.result import Result
from hexrig_catalogue.catalogue import is_built_in
from hexrig_service.queue.job_cases import CASES_WITH_CODE
from hexrig_service.results import cell_facts, results
from hexrig_service.store.artifacts import ArtifactStore, UnreadableArtifactError
from hexrig_service.store.database import Transaction
from hexrig_web.views.logs import Log
from hexrig_web.views.own_case import as_yaml
from hexrig_web.words import coloured


@dataclass
class Cell:
    """A result with its case, its attempts and the store of their artifacts."""

    result: Result
    case: Case
    attempts: list[Attempt]
    store: ArtifactStore

    @classmethod
    def load(cls, tx: Transaction, store: ArtifactStore, result_id: int) -> "Cell":
        """Reads a result with its case and attempts, or raises NotFoundError."""
        result = results.by_id(tx, result_id)
        case = cell_facts.cell_by_id(tx, result_id).case
        return cls(result, case, results.attempts_of(tx, result_id), store)

    @cached_property
    def is_built_in(self) -> bool:
        """Tells whether the case is the catalogue's own, unchanged."""
        return is_built_in(self.result.case, self.result.case_digest)

    @property
    def thresholds(self) -> Thresholds:
        """Gives the limits of accuracy for this case at this precision."""
        return Thresholds.of(self.result.precision, self.case.expect or Expectation())

    def metric_limits(self, name: str) -> str:
        """Words a metric's limits at this precision."""
        limits = self.result.accuracy.metric_limits.get(name) if self.result.accuracy else None
        if limits is None:
            return "none"
        forms = {
            "at least {:g}": limits.min,
            "at most {:g}": limits.max,
            "at most {:g} worse than float": limits.max_drop,
        }
        own = {form: at_precision(self.result.precision, limit) for form, limit in forms.items()}
        words = ", ".join(form.format(limit) for form, limit in own.items() if limit is not None) or "none"
        return f"{words}; lower is better" if limits.lower_is_better else words

    def judged_attempt(self, step: str | None) -> int | None:
        """Gives the number, from 1, of the step's last attempt that observed anything."""
        numbered = reversed(list(enumerate(self.attempts, 1)))
        return next((number for number, each in numbered if each.step == step and each.observation), None)

    @property
    def compiled(self) -> CompileObservation:
        """Gives the last compile observation, or an empty one if there is none."""
        observations = (attempt.observation for attempt in reversed(self.attempts))
        return next((each for each in observations if isinstance(each, CompileObservation)), CompileObservation())

    def read(self, blob: Blob) -> bytes:
        """Gives an artifact's bytes, or none if it is too large, damaged or freed: the rest of the page still holds."""
        return self.store.read(blob) if blob.size <= MAX_READ_BYTES and self.store.has_sound(blob) else b""

    def log(self, number: int) -> Log:
        """Gives the log of an attempt, counted from 1, with the lines of the result's diagnostics marked."""
        attempt = self.attempts[number - 1] if 0 < number <= len(self.attempts) else None
        if attempt is None or attempt.observation is None:
            raise NotFoundError(f"the result {self.result.id} has no log {number}")
        diagnostics = self.result.diagnostics if number == self.judged_attempt(attempt.step) else ()
        marked = {each.line for each in diagnostics if each.line and each.step == attempt.step}
        return Log.of(self.read(attempt.observation.log) if attempt.observation.log else b"", marked)

    @property
    def definition(self) -> Markup:
        """Gives the case as highlighted HTML: a case file's source, or else its fields as YAML."""
        if isinstance(self.case, SourceCase):
            return coloured(self.case.source, "python")
        return coloured(as_yaml(self.case), "yaml")

    @cached_property
    def files(self) -> Manifest | None:
        """Gives the manifest of the case's files, or None if it has none or they have been freed."""
        with suppress(UnreadableArtifactError):
            return self.store.manifest(blob) if (blob := manifest_of(self.case)) else None
        return None

    @property
    def command(self) -> list[str]:
        """Gives the parts of the `hexrig run` command that runs this cell again."""
        result = self.result
        options = [
            ("--precision", result.precision),
            *(("--option", each) for each in as_typed(Recipe(precision=result.precision, **result.options))),
            ("--soc", result.soc),
            ("--sdk", result.sdk),
            ("--build", result.build),
            *([("--run-on", result.run_on.value)] if result.run_on is not RunOn.EMULATOR else []),
            *([("--runtime-sdk", result.runtime_sdk)] if result.runtime_sdk != result.sdk else []),
            ("--fresh",),
        ]
        return ["hexrig run", shlex.quote(self._case_argument), *map(shlex.join, options)]

    @property
    def _case_argument(self) -> str:
        if self.is_upload:
            return f"{self.case.id}.{'pt2' if isinstance(self.case, ExportedCase) else 'pte'}"
        return self.case.id if self.is_built_in else f"result-{self.result.id}.json"

    @property
    def is_upload(self) -> bool:
        """Tells whether the case is an uploaded .pt2 or .pte."""
        return isinstance(self.case, ExportedCase | ProgramCase)

    @property
    def brings_code(self) -> bool:
        """Tells whether the case holds a user's code, so that running it again needs the scope for that."""
        return isinstance(self.case, CASES_WITH_CODE) and not self.is_built_in

    def rerun_request(self) -> JobRequest:
        """Makes the request for a fresh job of this one cell."""
        result = self.result
        return JobRequest(
            name=f"rerun of {result.case}"[:200],
            cases=[result.case if self.is_built_in else self.case],
            recipes=[Recipe(precision=result.precision, **result.options)],
            socs=[result.soc],
            sdks=[result.sdk],
            builds=[result.build],
            run_on=result.run_on,
            runtime_sdk=result.runtime_sdk if result.runtime_sdk != result.sdk else None,
            fresh=True,
        )

"""Runs a cell at commits of a checkout, to find the one at which it began to fail."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePosixPath

from hexrig.client import Client
from hexrig.errors import InputError, LabError
from hexrig.exit_status import ExitStatus
from hexrig.job import JobRequest, JobState
from hexrig.recipe import Recipe
from hexrig.result import Result, Verdict
from hexrig.toolchain import ProofRequest, ToolchainState
from hexrig_cli.embedded.connection import connect
from hexrig_cli.jobs.case_arguments import CaseArguments
from hexrig_cli.jobs.job_arguments import validated
from hexrig_cli.jobs.job_run import follow_or_cancel
from hexrig_cli.lab.checkouts import Checkout
from hexrig_cli.lab.toolchain_add import add_build, proven
from hexrig_cli.output.terminal import say
from hexrig_cli.patches.builds import TESTS_FOLDER, Overlays, is_checkout, needs_building, overlays_of
from hexrig_cli.patches.halving import suspects


@dataclass
class _Trials:
    """Runs a job with the files that change in the range as they were at one commit."""

    client: Client
    checkout: Checkout
    overlays: Overlays
    files: list[PurePosixPath]
    last: str
    request: JobRequest

    def results_at(self, commit: str) -> list[Result] | str:
        """Gives the job's results, or why that commit's ExecuTorch does not work at all."""
        # A test of the backend's own stays as it is at the end, so that each commit gets the same.
        at = {path: self.last if TESTS_FOLDER in path.parents else commit for path in self.files}
        arguments = self.overlays.build("bisect", {path: self.checkout.file_at(at[path], path) for path in at})
        build = add_build(self.client, arguments)
        proof = validated(ProofRequest, {"builds": [build], "sdks": self.request.sdks})
        toolchains = proven(self.client, self.client.prove(proof))
        if unready := next((each for each in toolchains if each.state is not ToolchainState.READY), None):
            if unready.state is ToolchainState.UNPROVEN:
                raise LabError(unready.waiting or "the build was not proven")
            return unready.reason or unready.state
        self.request = self.request.model_copy(update={"builds": [build], "sdks": [each.sdk for each in toolchains]})
        job = follow_or_cancel(self.client, self.client.submit(self.request))
        if job.state is JobState.CANCELLED:
            raise LabError(job.reason or f"the job {job.id} was cancelled")
        return self.client.results(job.id)

    def at_end(self, commit: str, option: str) -> list[Result]:
        """Gives the results at one end of the range, which must have an answer."""
        if isinstance(results := self.results_at(commit), str):
            raise InputError(f"{commit[:10]} gives no answer: {results}", option)
        if fault := next((each for each in results if each.verdict is Verdict.INFRA_ERROR), None):
            raise LabError(fault.summary)
        if len({(each.case, each.soc, each.sdk) for each in results}) > 1:
            raise InputError(f"name one case, one SoC and one SDK; these make {len(results):,} cells", "case")
        return results


def run_bisect(
    request: JobRequest, given: CaseArguments, root: Path, good: str, bad: str, python: Path | None
) -> ExitStatus:
    """Prints the commit that broke the request's cell, and gives the exit status."""
    if not is_checkout(root):
        raise InputError(f"{root} has no backends/qualcomm", "--checkout")
    checkout = Checkout(root)
    commits = checkout.commits_between(_commit(checkout, good, "--good"), _commit(checkout, bad, "--bad"))
    changes = {later: checkout.changed_between(earlier, later) for earlier, later in pairwise(commits)}
    unbuilt = [commit for commit, files in changes.items() if any(map(needs_building, files))]
    caveat = f"C++ is not built, and {len(unbuilt):,} of these commits change some." if unbuilt else ""
    with overlays_of(root, python) as overlays, connect() as connection:
        row = [commits[0], *(commit for commit, files in changes.items() if any(map(overlays.takes, files)))]
        if len(row) == 1:
            raise InputError(f"no commit from {good} to {bad} changes ExecuTorch's Python. {caveat}".strip(), "--good")
        given.upload(connection.client)
        files = sorted({path for files in changes.values() for path in files if overlays.takes(path)})
        trials = _Trials(connection.client, checkout, overlays, files, row[-1], request)
        broken = _broken_cell(trials.at_end(row[0], "--good"), trials.at_end(row[-1], "--bad"), caveat)
        recipe = Recipe(precision=broken.precision, **broken.options)
        trials.request = trials.request.model_copy(update={"precisions": None, "recipes": [recipe], "options": {}})

        def is_bad(place: int) -> bool | None:
            answer, words = _answer(trials.results_at(row[place]), broken)
            say(f"{checkout.title_of(row[place])}: {words}", stderr=True)
            return answer

        found = suspects(len(row), is_bad)
    say(f"{broken.case} at {broken.recipe}, {broken.soc}, SDK {broken.sdk}: {broken.verdict}. {broken.summary}")
    say("The commit that broke it:" if len(found) == 1 else "One of these broke it; all but the last gave no answer:")
    for place in found:
        say(f"  {checkout.title_of(row[place])}", "bold")
    if caveat:
        say(caveat)
    return ExitStatus.OK if len(found) == 1 else ExitStatus.FAILURE


def _commit(checkout: Checkout, revision: str, option: str) -> str:
    if (commit := checkout.commit(revision)) is None:
        raise InputError(f"{checkout.root} has no revision {revision!r}", option)
    return commit


def _broken_cell(before: list[Result], after: list[Result], caveat: str) -> Result:
    were_well = {each.recipe for each in before if each.verdict.is_good}
    if not (failing := [each for each in after if each.verdict.is_failure]):
        raise InputError(f"the cell does not fail there: {after[0].summary} {caveat}".strip(), "--bad")
    if broken := next((each for each in failing if each.recipe in were_well), None):
        return broken
    already = next(each for each in before if each.recipe == failing[0].recipe)
    raise InputError(f"the cell is not well there: {already.summary} {caveat}".strip(), "--good")


def _answer(results: list[Result] | str, broken: Result) -> tuple[bool | None, str]:
    """Tells whether a commit has the fault. One that fails in another way can't tell."""
    if isinstance(results, str):
        return None, f"skipped. {results}"
    (result,) = results
    if result.verdict.is_good:
        return False, "good"
    return (True, "bad") if result.signature == broken.signature else (None, f"skipped. {result.summary}")

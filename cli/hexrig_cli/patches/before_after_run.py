"""Runs one job on both sides of a patch, and compares its halves."""

from collections.abc import Sequence

from hexrig.client import Client
from hexrig.errors import InputError, LabError
from hexrig.exit_status import ExitStatus, status_of_change, worst
from hexrig.job import JobRequest, JobState
from hexrig.reports.before_after import BuildUnderTest, before_after_markdown
from hexrig.toolchain import ProofRequest, Toolchain, ToolchainState
from hexrig_cli.embedded.connection import connect
from hexrig_cli.jobs.case_arguments import CaseArguments
from hexrig_cli.jobs.job_arguments import validated
from hexrig_cli.jobs.job_run import follow_or_cancel
from hexrig_cli.lab.toolchain_add import add_build, proven
from hexrig_cli.output.files import STDOUT, write_text
from hexrig_cli.patches.builds import Side, Sides


def run_before_after(request: JobRequest, given: CaseArguments, sides: Sides) -> ExitStatus:
    """Runs the job on both builds, prints the comparison as Markdown, and gives the exit status."""
    with connect() as connection:
        client = connection.client
        base, patched = add_build(client, sides.before.build), add_build(client, sides.after.build)
        if base == patched:
            raise InputError(f"both sides are the build {base}")
        # The base says what `latest` is: a patch that breaks the tiny model must not be given an older SDK.
        sdks = [each.sdk for each in _prove(client, sides.before, base, request.sdks)] or request.sdks
        _prove(client, sides.after, patched, sdks)
        given.upload(client)
        changed = {"builds": [base, patched], "sdks": sdks, "baseline": None, "name": request.name or "before-after"}
        job = follow_or_cancel(client, client.submit(request.model_copy(update=changed)))
        if job.state is JobState.CANCELLED:
            _check(job.toolchains)
            raise LabError(job.reason or f"the job {job.id} was cancelled")
        changes = client.compare(f"job:{job.id},build:{base}", f"job:{job.id},build:{patched}")

    def described(side: Side, build: str) -> BuildUnderTest:
        return BuildUnderTest(side.words, next(each for each in job.toolchains if each.build == build))

    before, after = described(sides.before, base), described(sides.after, patched)
    write_text(STDOUT, before_after_markdown(changes, before, after, sides.not_covered))
    return worst(map(status_of_change, changes))


def _prove(client: Client, side: Side, build: str, sdks: list[str]) -> list[Toolchain]:
    """Tries a build from this machine anew, as it may have been edited. One of the service's is tried in the job."""
    if side.build.source() is None:
        return []
    toolchains = proven(client, client.prove(validated(ProofRequest, {"builds": [build], "sdks": sdks})))
    _check(toolchains)
    return toolchains


def _check(toolchains: Sequence[Toolchain]) -> None:
    for each in toolchains:
        if cause := each.reason or each.waiting:
            raise (InputError if each.state is ToolchainState.REFUSED else LabError)(cause)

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
from hexrig_cli.jobs.own_tests import listed_from
from hexrig_cli.lab.toolchain_add import add_build, proven
from hexrig_cli.output.files import STDOUT, write_text
from hexrig_cli.output.terminal import say
from hexrig_cli.patches.builds import Side, Sides
from hexrig_cli.patches.patch_cases import cases_for
from hexrig_cli.patches.picking import unreached


def run_before_after(request: JobRequest, given: CaseArguments, sides: Sides, to_pick: int | None = None) -> ExitStatus:
    """Runs the job on both builds, prints the comparison as Markdown, and gives the exit status.

    With `to_pick`, up to so many cases that reach the patch take the place of the request's.
    """
    python, picked = sides.after.build.python, None
    if to_pick:
        if not (sides.patch and python):
            raise InputError("name the cases to run, since only a checkout shows what was patched", "cases")
        picked = cases_for(sides.patch, python, to_pick)
        request = request.model_copy(update={"cases": picked.entries, "trace": True})
    elif python:
        request = request.model_copy(update={"cases": listed_from(python, request.cases)})
    with connect() as connection:
        client = connection.client
        base, patched = add_build(client, sides.before.build), add_build(client, sides.after.build)
        if base == patched:
            raise InputError(f"both sides are the build {base}")
        sdks = _prove_both(client, [(sides.before, base), (sides.after, patched)], request.sdks)
        given.upload(client)
        changed = {"builds": [base, patched], "sdks": sdks, "baseline": None, "name": request.name or "before-after"}
        job = follow_or_cancel(client, client.submit(request.model_copy(update=changed)))
        if job.state is JobState.CANCELLED:
            _check(job.toolchains)
            raise LabError(job.reason or f"the job {job.id} was cancelled")
        changes = client.compare(f"job:{job.id},build:{base}", f"job:{job.id},build:{patched}")
        choice = None
        if picked:
            choice = picked.choice._replace(unreached=unreached(picked.edits, client.reach(job.id, patched)))
        for count in job.paths:
            say(str(count), "dim", stderr=True)

    def described(side: Side, build: str) -> BuildUnderTest:
        return BuildUnderTest(side.words, next(each for each in job.toolchains if each.build == build))

    before, after = described(sides.before, base), described(sides.after, patched)
    write_text(STDOUT, before_after_markdown(changes, before, after, sides.not_covered, choice))
    return worst(map(status_of_change, changes))


def _prove_both(client: Client, builds: list[tuple[Side, str]], sdks: list[str]) -> list[str]:
    """Tries the builds from this machine anew, as they may have been edited, and gives the SDKs' versions.

    A build of the service's is tried in the job.
    """
    asked: list[Toolchain] = []
    for side, build in builds:
        if side.build.source():
            asked += client.prove(validated(ProofRequest, {"builds": [build], "sdks": sdks}))
            # The base says what `latest` is: a patch that breaks the tiny model must not be given an older SDK.
            sdks = list(dict.fromkeys(each.sdk for each in asked))
    _check(proven(client, asked) if asked else ())
    return sdks


def _check(toolchains: Sequence[Toolchain]) -> None:
    for each in toolchains:
        if cause := each.reason or each.waiting:
            raise (InputError if each.state is ToolchainState.REFUSED else LabError)(cause)

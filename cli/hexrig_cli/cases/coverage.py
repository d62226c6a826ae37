"""Counts which of the toolchain's QNN op builders the cases reach, as read from their lowered graphs."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter

from hexrig.client import Client
from hexrig.errors import InputError, LabError
from hexrig.job import JobRequest
from hexrig.observation import CompileObservation
from hexrig.result import Result
from hexrig_cli.embedded.connection import connect
from hexrig_cli.jobs.job_run import follow_or_cancel
from hexrig_cli.output.files import STDOUT, check_writable, write_json
from hexrig_cli.output.terminal import say

_BUILDERS = TypeAdapter(dict[str, bool])


def report_coverage(requests: Iterable[JobRequest], json: Path | None) -> None:
    """Runs the jobs, then prints or writes the op builders that their graphs cover and miss."""
    check_writable(json)
    with connect() as connection:
        client = connection.client
        results = [result for request in requests for result in _results(client, request)]
        reached = _reached(client, results)
    if not reached:
        raise InputError(f"no case got as far as lowering. {results[0].case}: {results[0].summary}")
    covered, missing = ([op for op in sorted(reached) if reached[op] is wanted] for wanted in (True, False))
    if json:
        write_json(json, {"covered": covered, "missing": missing})
    if json != STDOUT:
        # Rounded down, so that 94.96% does not pass for 95%.
        share = f"{len(covered)} of {len(reached)} QNN op builders ({1000 * len(covered) // len(reached) / 10}%)"
        say(f"The lowered graphs contain {share} of ExecuTorch {results[0].executorch}.", "bold")
        for op in missing:
            say(f"missing: {op}")


def _results(client: Client, request: JobRequest) -> list[Result]:
    job = follow_or_cancel(client, client.submit(request))
    results = client.results(job.id)
    faults = [result.summary for result in results if result.verdict == "infra_error"]
    if faults or len(results) < job.cells:
        raise LabError(f"coverage is unknown: {faults[0] if faults else job.reason or 'its job was cancelled'}")
    return results


def _reached(client: Client, results: Iterable[Result]) -> dict[str, bool]:
    reached: dict[str, bool] = {}
    for result in results:
        for attempt in client.attempts(result.id):
            seen = attempt.observation
            if isinstance(seen, CompileObservation) and seen.lowering and seen.lowering.builders:
                builders = _BUILDERS.validate_json(client.artifact(result.id, seen.lowering.builders.digest))
                reached |= {op: reached.get(op, False) or is_there for op, is_there in builders.items()}
    return reached

"""A job as JUnit XML."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hexrig.changes import Change
from hexrig.exit_status import ExitStatus, status_of_change, status_of_result
from hexrig.job import Job, JobState
from hexrig.result import Result

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(job: Job, results: Sequence[Result], changes: Sequence[Change] | None = None) -> str:
    """With `changes`, it agrees with the gate: a failure that is no news is skipped."""
    gate = {change.candidate.id: status_of_change(change) for change in changes or () if change.candidate}
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=job.name or f"hexrig {job.id}")
    for result in results:
        target = f"{result.recipe} {result.soc} sdk:{result.sdk} build:{result.build} {result.run_on}"
        test = SubElement(suite, "testcase", classname=result.case, name=target)
        if tag := _tag(result, gate.get(result.id, status_of_result(result))):
            details = [
                result.summary,
                *(diagnostic.message for diagnostic in result.diagnostics),
                result.traceback,
            ]
            SubElement(test, tag, type=result.verdict, message=result.summary).text = "\n".join(filter(None, details))
        SubElement(test, "system-out").text = f"{result.verdict}, executor {result.executor}: {result.summary}"
    if job.state is JobState.CANCELLED:
        test = SubElement(suite, "testcase", classname="hexrig", name="job")
        SubElement(test, "error", type="cancelled", message=job.reason or "The job was cancelled.")
    for element in (root, suite):
        for attribute, tag in (
            ("tests", "testcase"),
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            element.set(attribute, str(sum(1 for _ in suite.iter(tag))))
    indent(root)
    return _NOT_IN_XML.sub("\ufffd", f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n')


def _tag(result: Result, status: ExitStatus) -> str | None:
    if status is ExitStatus.OK:
        return None if result.verdict.is_good else "skipped"
    return "failure" if status is ExitStatus.FAILURE else "error"

"""Writes a job as JUnit XML. It agrees with the gate: a failure that does not fail the gate is skipped."""

import re
from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hexrig.changes import Change
from hexrig.exit_status import ExitStatus, status_of_change
from hexrig.gate import Gate
from hexrig.result import Result
from hexrig.values.escapes import without_escapes

COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(name: str, gate: Gate, changes: Iterable[Change], first_runs: Mapping[int, Result]) -> str:
    """Writes a test case for each cell. `first_runs` are by the ids of the results that were to confirm them."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=name)
    for change in changes:
        if change.candidate:
            _add_test(suite, change, change.candidate, first_runs.get(change.candidate.id))
    if gate.problem:
        SubElement(SubElement(suite, "testcase", classname="hexrig", name="job"), "error", message=gate.problem)
    SubElement(suite, "system-out").text = "\n".join([gate.headline, *gate.warnings])
    for element in (root, suite):
        for attribute, tag in COUNTED_TAGS.items():
            element.set(attribute, str(sum(1 for _ in suite.iter(tag))))
    for element in root.iter():
        element.text = element.text and without_escapes(element.text)
        element.attrib.update({name: without_escapes(value) for name, value in element.items()})
    indent(root)
    return _NOT_IN_XML.sub("\ufffd", f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n')


def _add_test(suite: Element, change: Change, result: Result, first_run: Result | None) -> None:
    target = f"{result.recipe} {result.soc} sdk:{result.sdk} build:{result.build} {result.run_on}"
    test = SubElement(suite, "testcase", classname=result.case, name=target)
    if (accuracy := result.accuracy) and accuracy.metrics:
        properties = SubElement(test, "properties")
        figures = {"sqnr_db": accuracy.sqnr_db, "sqnr_float_db": accuracy.sqnr_float_db, **accuracy.flat_figures}
        for name, figure in figures.items():
            if figure is not None:
                SubElement(properties, "property", name=name, value=repr(figure))
    status = status_of_change(change)
    if status is not ExitStatus.OK:
        tag = "failure" if status is ExitStatus.FAILURE else "error"
        SubElement(test, tag, type=result.verdict, message=change.reason or result.summary).text = _details(result)
    elif not result.verdict.is_good:
        why = f"Known issue: {change.known_issue.reason}" if change.known_issue else "No worse than in the baseline"
        SubElement(test, "skipped", type=result.verdict, message=f"{why}. {result.summary}").text = _details(result)
    elif first_run:
        # Surefire's element for a test that failed and then passed.
        SubElement(test, "flakyFailure", type=first_run.verdict, message=first_run.summary)
    lines = [f"{result.verdict}, executor {result.executor}: {result.summary}", *change.notes, *result.notices]
    lines += [f"This is its second run. The first: {first_run.verdict}: {first_run.summary}"] if first_run else []
    lines += ["Flaky: recent runs of the cell disagree."] if change.flaky else []
    SubElement(test, "system-out").text = "\n".join(lines)


def _details(result: Result) -> str:
    messages = (diagnostic.message for diagnostic in result.diagnostics)
    return "\n".join(filter(None, (result.summary, *messages, result.traceback)))

"""Writes a job as JUnit XML. It agrees with the gate: a failure that does not fail the gate is skipped."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hexrig.changes import Change
from hexrig.compare.change_rules import Pair
from hexrig.exit_status import ExitStatus, status_of_change
from hexrig.gate import Gate
from hexrig.result import Result
from hexrig.values.escapes import without_escapes

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(
    name: str, gate: Gate, pairs: Iterable[Pair], changes: Iterable[Change], first_runs: Mapping[int, Result]
) -> Iterator[str]:
    """Yields the XML in pieces, with a test case for each cell.

    `pairs` are the same cells as `changes`, and give the counts that come first. `first_runs` are by the ids of the
    results that were to confirm them.
    """
    tags = Counter(_tag(pair) for pair in pairs if pair.candidate) + Counter(["error"] if gate.problem else [])
    counts = {"tests": str(tags.total()), "failures": str(tags["failure"]), "errors": str(tags["error"])}
    # Jenkins' xUnit schema has no `skipped` on the root.
    suite = Element("testsuite", {"name": name, **counts, "skipped": str(tags["skipped"])})
    yield f'<?xml version="1.0" encoding="utf-8"?>\n{_opening(Element("testsuites", counts))}\n  {_opening(suite)}\n'
    for change in changes:
        if change.candidate:
            yield _line(_test(change, change.candidate, first_runs.get(change.candidate.id)))
    if gate.problem:
        SubElement(test := Element("testcase", classname="hexrig", name="job"), "error", message=gate.problem)
        yield _line(test)
    (output := Element("system-out")).text = "\n".join([gate.headline, *gate.warnings])
    yield f"{_line(output)}  </testsuite>\n</testsuites>\n"


def _text(element: Element) -> str:
    for each in element.iter():
        each.text = each.text and without_escapes(each.text)
        each.attrib.update({name: without_escapes(value) for name, value in each.items()})
    return _NOT_IN_XML.sub("\ufffd", tostring(element, encoding="unicode"))


def _opening(element: Element) -> str:
    return _text(element).removesuffix(" />") + ">"


def _line(element: Element) -> str:
    indent(element, level=2)
    return f"    {_text(element)}\n"


def _tag(change: Change | Pair) -> str | None:
    """Names the element that says what became of a cell's test, unless it passed."""
    if (status := status_of_change(change)) is not ExitStatus.OK:
        return "failure" if status is ExitStatus.FAILURE else "error"
    return None if change.candidate and change.candidate.verdict.is_good else "skipped"


def _test(change: Change, result: Result, first_run: Result | None) -> Element:
    target = f"{result.recipe} {result.soc} sdk:{result.sdk} build:{result.build} {result.run_on}"
    test = Element("testcase", classname=result.case, name=target)
    if (accuracy := result.accuracy) and accuracy.metrics:
        properties = SubElement(test, "properties")
        figures = {"sqnr_db": accuracy.sqnr_db, "sqnr_float_db": accuracy.sqnr_float_db, **accuracy.flat_figures}
        for name, figure in figures.items():
            if figure is not None:
                SubElement(properties, "property", name=name, value=repr(figure))
    if (tag := _tag(change)) in ("failure", "error"):
        SubElement(test, tag, type=result.verdict, message=change.reason or result.summary).text = _details(result)
    elif tag:
        why = f"Known issue: {change.known_issue.reason}" if change.known_issue else "No worse than in the baseline"
        SubElement(test, "skipped", type=result.verdict, message=f"{why}. {result.summary}").text = _details(result)
    elif first_run:
        # Surefire's element for a test that failed and then passed.
        SubElement(test, "flakyFailure", type=first_run.verdict, message=first_run.summary)
    lines = [f"{result.verdict}, executor {result.executor}: {result.summary}", *change.notes, *result.notices]
    lines += [f"This is its second run. The first: {first_run.verdict}: {first_run.summary}"] if first_run else []
    lines += ["Flaky: recent runs of the cell disagree."] if change.flaky else []
    SubElement(test, "system-out").text = "\n".join(lines)
    return test


def _details(result: Result) -> str:
    messages = (diagnostic.message for diagnostic in result.diagnostics)
    return "\n".join(filter(None, (result.summary, *messages, result.traceback)))

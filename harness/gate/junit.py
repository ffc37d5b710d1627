"""Renders a check as a JUnit report, with one test case for each job."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.gate.rules import EXIT_FAILED, EXIT_INCOMPARABLE, JobOutcome

INVALID_XML_PATTERN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
TAG_BY_EXIT_CODE = {EXIT_FAILED: "failure", EXIT_INCOMPARABLE: "error"}
PATH_BY_COUNTER = {"tests": "testcase", "failures": "testcase/failure", "errors": "testcase/error"}


def render_junit(
    name: str, outcomes: Sequence[JobOutcome], headline: str, shared_changes: Sequence[str]
) -> str:
    """Render the `outcomes` of the experiment `name`, or an error with `headline` if it has none.

    `shared_changes` are appended to the details of every test case.
    """
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=f"harness check {name}")
    if not outcomes:
        case = SubElement(suite, "testcase", classname=name, name="baseline")
        SubElement(case, "error", message=headline)
    for outcome in outcomes:
        reasons = "; ".join(outcome.reasons)
        seconds = outcome.after.costs.get("fit_seconds", 0) if outcome.after else 0
        case = SubElement(
            suite, "testcase", classname=name, name=outcome.job.name, time=f"{seconds:.3f}"
        )
        details = "\n".join(filter(None, [reasons, *outcome.changes, *shared_changes]))
        if tag := TAG_BY_EXIT_CODE.get(outcome.state.exit_code):
            SubElement(case, tag, message=reasons, type=outcome.state.value).text = details
        else:
            SubElement(case, "system-out").text = f"{outcome.state}\n{details}".strip()
    totals = {counter: str(len(suite.findall(path))) for counter, path in PATH_BY_COUNTER.items()}
    root.attrib |= totals
    suite.attrib |= totals
    indent(root)
    text = INVALID_XML_PATTERN.sub(" ", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'

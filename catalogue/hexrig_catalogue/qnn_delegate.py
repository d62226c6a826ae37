"""Makes cases of the op and model tests in a build's own test_qnn_delegate.py. They are listed from it, never copied.

Only running a test shows what it lowers, so the pipeline does that in the build's interpreter, once for each version of
the tests. A case names its test, and each build that runs it reads its own file.
"""

import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from pydantic import TypeAdapter

from hexrig.case import LeftOut, SourceCase
from hexrig.errors import InputError
from hexrig.record import Record, digest_of
from hexrig.values.sdks import SDK_WHEELS, version_order
from hexrig_catalogue.listings import cached_listing, pipeline_folder

PREFIX = "qnn-delegate/"
TESTS_FILE = "backends/qualcomm/tests/test_qnn_delegate.py"
FILE = "tests.json"
FIND_TESTS = """
import importlib.util, pathlib, sys
spec = importlib.util.find_spec("executorch")
paths = [pathlib.Path(root, sys.argv[1]) for root in (spec.submodule_search_locations if spec else ())]
print(next((path.parent for path in paths if path.is_file()), ""))
"""
SOURCE = '''"""One of the modules that ExecuTorch's own test {name} lowers."""

from hexrig_pipeline.backend_tests.trials import trial_hooks

own_precision = "{precision}"
globals().update(trial_hooks("{kind}", "{name}", {number}))
'''


class ListedTest(Record):
    """One test of the file, with the precision of each module that it lowers and compares, or why it is no case."""

    kind: str
    """Its class."""
    name: str
    count: int = 0
    precisions: dict[int, str] = {}
    why_not: str | None = None

    @property
    def id(self) -> str:
        """Gives its id, which each of its cases extends with a number if there are several."""
        group = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", self.kind.removeprefix("Test").removeprefix("QNN")).lower()
        return f"{PREFIX}{group}/{self.name.removeprefix('test_').removeprefix('qnn_backend_')}"

    def cases(self) -> Iterator[SourceCase]:
        """Yields a case for each module."""
        for number, precision in self.precisions.items():
            source = SOURCE.format(kind=self.kind, name=self.name, number=number, precision=precision)
            yield SourceCase(id=self.id + (f"-{number + 1}" if self.count > 1 else ""), source=source)


def installed_tests() -> list[ListedTest]:
    """Lists the tests of the ExecuTorch that is installed beside the service."""
    if not any(metadata.distributions(name="executorch")):
        raise InputError("the qnn-delegate cases need an ExecuTorch beside the service")
    return listed_tests(Path(sys.executable))


def listed_tests(python: Path, only: Sequence[str] = ()) -> list[ListedTest]:
    """Lists the tests of an interpreter's ExecuTorch, or those that `only` names as `CLASS.TEST`."""
    found = subprocess.run([python, "-I", "-c", FIND_TESTS, TESTS_FILE], capture_output=True, text=True, check=False)
    if not (folder := found.stdout.strip()):
        raise InputError(f"the qnn-delegate cases need an ExecuTorch that has {TESTS_FILE}, and {python} has none")
    pipeline, sdk = pipeline_folder(), max(SDK_WHEELS, key=version_order)
    sources = sorted(Path(folder).glob("*.py")) + sorted(pipeline.glob("backend_tests/*.py"))
    # Which tests can run also depends on the packages beside ExecuTorch.
    packages = sorted(each.name for each in python.parents[1].glob("lib/*/site-packages/*.*-info"))
    version = digest_of([sdk, only, packages, *(path.read_text(encoding="utf-8") for path in sources)])
    file = Path("qnn-delegate", version[:16], FILE)
    listing = cached_listing(python, ["backend-tests", sdk, *only], file, f"listing the tests of {TESTS_FILE}")
    return TypeAdapter(list[ListedTest]).validate_json(listing)


def cases_of(tests: Sequence[ListedTest]) -> list[SourceCase]:
    """Gives the cases of these tests."""
    return [case for test in tests for case in test.cases()]


def left_out_of(tests: Sequence[ListedTest]) -> list[LeftOut]:
    """Gives those of these tests that have no case, each with the reason."""
    return [LeftOut(id=test.id, reason=test.why_not) for test in tests if test.why_not]

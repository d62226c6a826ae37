import re
from pathlib import Path

from hexrig_catalogue.catalogue import FOLDER, find_cases

ROOT = Path(__file__).parents[2]


def test_each_described_fault_has_a_plain_check_and_each_check_a_case():
    described = re.findall(r"- (op/\S+) +#", (FOLDER / "suites.yaml").read_text(encoding="utf-8"))
    checked = set(re.findall(r'"(op/[^"]+)"', (ROOT / "tools/fault_checks.py").read_text(encoding="utf-8")))
    assert len(described) > 40
    assert set(described) <= checked
    assert all(find_cases(case) for case in checked)


def test_report_of_the_backends_faults_names_built_in_cases():
    named = re.findall(r"\| `([^`]+)` \|$", (ROOT / "docs/backend-faults.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert len(named) > 40
    assert all(find_cases(case) for case in named)

import re
from pathlib import Path

from hexrig_catalogue.catalogue import find_cases

ROOT = Path(__file__).parents[2]


def test_each_fault_names_a_case_and_has_a_plain_check():
    faults = (ROOT / "docs/support.md").read_text(encoding="utf-8").partition("### Differences")[0]
    rows = re.findall(r"\| `([^`]+)`[^|]* \| ([^|]+) \|$", faults, re.MULTILINE)
    checked = set(re.findall(r'"op/([^"]+)"', (ROOT / "tools/fault_checks.py").read_text(encoding="utf-8")))
    assert len(rows) > 40
    assert all(find_cases(f"op/{case}") for case in {case for case, _ in rows} | checked)
    assert {case for case, _ in rows} <= checked

import argparse
import sys
import tempfile
from pathlib import Path

from tests.agreement.comparing import compare, tally
from tests.agreement.variety import draw
from tests.end_to_end.fixtures import running_lab

parser = argparse.ArgumentParser(prog="python -m tests.agreement")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--cases", type=int, default=220)
parser.add_argument("--keep", type=Path, help="A new folder for the cases, the logs and the home.")
arguments = parser.parse_args()

with tempfile.TemporaryDirectory(prefix="hexrig-agreement-") as scratch:
    folder = (arguments.keep or Path(scratch)).absolute()
    folder.mkdir(exist_ok=True)
    with running_lab(folder / "home") as lab:
        compared = compare(lab, draw(arguments.seed, arguments.cases), folder)
print(*(each for each in compared if each.outcome != "agree"), tally(compared), sep="\n")
sys.exit(1 if any(each.outcome == "DISAGREE" for each in compared) else 0)

import argparse
import sys
import tempfile
from pathlib import Path

from tests.chaos.campaign import FULL, run_campaign

parser = argparse.ArgumentParser(prog="python -m tests.chaos")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--keep", type=Path, help="A new folder for the database and the logs.")
arguments = parser.parse_args()

with tempfile.TemporaryDirectory(prefix="hexrig-chaos-") as scratch:
    tally = run_campaign(FULL, arguments.seed, (arguments.keep or Path(scratch)).absolute())
for problem in tally.problems():
    print(f"FAILED: {problem}")
print(tally)
sys.exit(1 if tally.problems() else 0)

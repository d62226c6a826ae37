import argparse
import sys
import tempfile
from pathlib import Path

from tests.chaos import host_campaign, phone_campaign, service_campaign, two_apis

parser = argparse.ArgumentParser(prog="python -m tests.chaos")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--only", choices=("service", "two-apis", "phones", "host"))
parser.add_argument("--rounds", type=int, default=3, help="How often each fault of the service's parts strikes.")
parser.add_argument("--fault", default="", help="Of the host's faults, only those whose name matches this pattern.")
parser.add_argument("--keep", type=Path, help="A new folder for the logs.")
arguments = parser.parse_args()

tallies: list[service_campaign.Tally | phone_campaign.Tally | host_campaign.Tally] = []
with tempfile.TemporaryDirectory(prefix="hexrig-chaos-") as scratch:
    folder = (arguments.keep or Path(scratch)).absolute()
    if arguments.only in (None, "service"):
        with service_campaign.deployed(folder / "service", ("worker", "worker-2")) as scene:
            tallies.append(service_campaign.run_campaign(scene, arguments.rounds, arguments.seed))
    if arguments.only in (None, "two-apis"):
        tallies.append(two_apis.run_campaign(folder / "two-apis", arguments.rounds, arguments.seed))
    if arguments.only in (None, "phones"):
        tallies.append(phone_campaign.run_campaign(phone_campaign.FULL, arguments.seed, folder / "phones"))
    if arguments.only in (None, "host"):
        tallies.append(host_campaign.run_campaign(arguments.seed, folder / "host", arguments.fault))
problems = [problem for tally in tallies for problem in tally.problems()]
print(*(f"FAILED: {problem}" for problem in problems), *tallies, sep="\n")
sys.exit(1 if problems else 0)

"""Runs drawn cases in plain ExecuTorch and in hexrig, and says where the two disagree."""

import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path

from hexrig.runtime.settings import Settings
from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.agreement.variety import Drawn

SDK = "2.51.0"
SUFFIXES = {"op": "json", "file": "py", "pt2": "pt2", "quantized-pt2": "pt2", "pte": "pte"}
# The limits of docs/verdicts.md, written out so that a change to hexrig's own shows here.
LIMITS_DB = {"fp16": 35, "8a8w": 30, "16a8w": 45}
FLOAT_LIMIT_DB = 10
ELEMENT_LIMIT_DB = 12
SLICE_ALLOWANCE_DB = 10
SAME_DB = 0.1
CELLS_AT_ONCE = 20
ERRORS = {"load": "invalid", "compile": "compile_error", "run": "run_error"}


@dataclass
class Compared:
    case: Drawn
    plain: dict
    result: dict | None
    """None if plain ExecuTorch failed before it had made the file to give to hexrig."""

    @property
    def plain_verdict(self):
        seen = self.plain
        if seen["stage"] != "done":
            return ERRORS[seen["stage"]]
        is_wrong = any(map(self._is_wrong, seen["outputs"]))
        if is_wrong and seen["partitions"]:
            return "mismatch"
        return "fallback" if seen["cpu_ops"] or not seen["partitions"] else "pass"

    @property
    def _has_sound_graph(self):
        """A quantized graph of a half model overflows in PyTorch, so only the float module can judge that."""
        is_narrow = {"float16", "bfloat16"} & set(self.case.traits)
        return self.case.precision == "fp16" or self.case.form == "pte" or not is_narrow

    def _is_wrong(self, output):
        if output["is_integer"]:
            return output["sqnr_db"] < 200
        limit_db = LIMITS_DB[self.case.precision]
        is_off = output["sqnr_db"] < limit_db and not 0 < output["steps"] <= 1.001
        is_off |= output["element_db"] < ELEMENT_LIMIT_DB or output["slice_db"] < limit_db - SLICE_ALLOWANCE_DB
        return (is_off and self._has_sound_graph) or output["float_db"] < FLOAT_LIMIT_DB

    @property
    def differences(self):
        # Plain ExecuTorch says nothing of fusions.
        verdict = self.result["verdict"].replace("unfused", "pass")
        pairs = {"verdict": (self.plain_verdict, verdict)}
        if "partitions" in self.plain and (delegation := self.result["delegation"]):
            pairs["partitions"] = (self.plain["partitions"], delegation["partitions"])
        found = [f"{what}: plain {theirs}, hexrig {ours}" for what, (theirs, ours) in pairs.items() if theirs != ours]
        if self.plain["stage"] == "done" and (accuracy := self.result["accuracy"]):
            figures = {"float_db": "sqnr_float_db"} | ({"sqnr_db": "sqnr_db"} if self._has_sound_graph else {})
            for their_name, our_name in figures.items():
                theirs, ours = min(each[their_name] for each in self.plain["outputs"]), accuracy[our_name]
                # hexrig counts NaN and a lost signal apart from its figure.
                if theirs > -200 and (ours is None or abs(min(theirs, 200) - ours) > SAME_DB):
                    found.append(f"{our_name}: plain {theirs:.2f}, hexrig {ours}")
        return found

    @property
    def outcome(self):
        if self.result is None:
            return "not made"
        return "agree" if not self.differences else "adjusted" if self.result["adjustments"] else "DISAGREE"

    def __str__(self):
        case = self.case
        lines = [f"{case.name} ({', '.join([case.form, case.precision, *case.traits])}): {self.outcome}"]
        lines += [*self.differences, self.result["summary"], *self.result["adjustments"]] if self.result else []
        return "\n  ".join([*lines, *filter(None, [self.plain.get("error")])])


def compare(lab, cases, folder):
    _run_plainly(cases, folder)
    results = _run_in_hexrig(lab, cases, folder)
    return [
        Compared(case, json.loads((folder / f"{case.name}.plain.json").read_text()), results.get(case.name))
        for case in cases
    ]


def _run_plainly(cases, folder):
    (folder / "cases.json").write_text(json.dumps([asdict(case) for case in cases]))
    sdk = fetch_sdk(SDK, Settings().cache)
    environment = os.environ | {"QNN_SDK_ROOT": str(sdk), "LD_LIBRARY_PATH": str(sdk / "lib/x86_64-linux-clang")}
    script, shares = Path(__file__).with_name("users_script.py"), min(os.cpu_count(), 1 + len(cases) // 20)
    with (folder / "plain.log").open("w") as log:
        commands = ([sys.executable, "-P", script, str(share), str(shares)] for share in range(shares))
        running = [subprocess.Popen(each, cwd=folder, env=environment, stdout=log, stderr=log) for each in commands]
        assert [process.wait() for process in running] == [0] * shares, f"see {log.name}"


def _run_in_hexrig(lab, cases, folder):
    def recipe(case):
        return case.precision, case.delegates_buffers

    results, report = {}, folder / "report.json"
    for (precision, delegates_buffers), alike in groupby(sorted(cases, key=recipe), recipe):
        files = [path for case in alike if (path := folder / f"{case.name}.{SUFFIXES[case.form]}").exists()]
        options = ["--option", "delegate_mutable_buffers=true"] if delegates_buffers else []
        for start in range(0, len(files), CELLS_AT_ONCE):
            report.unlink(missing_ok=True)
            choices = ["--precision", precision, "--sdk", SDK, "--soc", "SM8650", *options, "--json", report]
            done = lab.hexrig("run", *files[start : start + CELLS_AT_ONCE], *choices)
            assert report.exists(), done.stdout + done.stderr
            results |= {result["case"]: result for result in json.loads(report.read_text())["results"]}
    return results


def tally(compared):
    def counts(values):
        return ", ".join(f"{count} {value}" for value, count in Counter(values).most_common())

    ran = [each for each in compared if each.result]
    return "\n".join(
        [
            f"{len(compared)} cases: {counts(each.outcome for each in compared)}",
            f"hexrig's verdicts: {counts(each.result['verdict'] for each in ran)}",
            f"forms: {counts(each.case.form for each in ran)}",
            f"traits: {counts(trait for each in ran for trait in each.case.traits)}",
        ]
    )

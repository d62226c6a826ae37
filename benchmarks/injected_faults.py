"""Puts ten faults into the backend, one at a time, and hunts for each against the release, with no built-in case."""

import sys
import sysconfig
import tempfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from benchmarks.hunt import SDK, hunted
from benchmarks.running import Running, report, running
from hexrig.fault import RegisteredFault
from hexrig.hunt import Hunt, HuntRequest
from hexrig.hunting.identity import family_of
from hexrig.toolchain import Build
from hexrig_workers.toolchains.linked_environments import patched_environment

BUDGET_S = 240
RELEASE = "1.6.0"


class Injection(NamedTuple):
    """A fault, as a replacement in one of the backend's files."""

    what: str
    op: str
    file: str
    old: str
    new: str


INJECTIONS = (
    Injection("its minimum is always 0", "hardtanh", "builders/op_hardtanh.py", "node.args[1]", "0.0"),
    Injection(
        "a negative index loses its sign", "select", "builders/op_select_copy.py", "node.args[2]", "abs(node.args[2])"
    ),
    Injection(
        "it ignores a change of layout", "cumsum", "builders/op_cum_sum.py", "QCOM_AXIS_ORDER in node.meta", "False"
    ),
    Injection("before and after are swapped", "pad", "builders/op_pad.py", "[::-1]", "[::-1, ::-1]"),
    Injection("it ignores alpha", "elu", "builders/op_elu.py", "len(node.args) > 1", "False"),
    Injection("it drops its bias", "layer_norm", "builders/op_layer_norm.py", "if has_bias:", "if False:"),
    Injection(
        "its value is its threshold", "threshold", "_passes/decompose_threshold.py", "node.args[2]", "node.args[1]"
    ),
    Injection("it keeps signs", "linalg_vector_norm", "_passes/decompose_linalg_vector_norm.py", "torch.abs(x)", "x"),
    Injection("it ignores its correction", "var", "_passes/decompose_var.py", "float(n - correction)", "float(n)"),
    Injection("a negative shift loses its sign", "roll", "_passes/decompose_roll.py", "[shift %", "[abs(shift) %"),
)


def main() -> None:
    """Hunts for each fault until it is filed or the budget is spent, and prints how many were found."""
    with running() as service, tempfile.TemporaryDirectory() as folder:
        found = [is_found(service, injection, Path(folder)) for injection in INJECTIONS]
    report("found", f"{sum(found)} of {len(found)}", "most")


def is_found(service: Running, injection: Injection, folder: Path) -> bool:
    """Tells whether a hunt files a fault of the injection's op that only the patched build shows."""
    name = f"faulty-{injection.op}"
    service.client.add_build(Build(name=name, kind="python", source=str(_patched(injection, folder / name))))

    def its_faults(hunt: Hunt) -> list[RegisteredFault]:
        own = (fault for fault in hunt.faults if fault.builds == (name,))
        return [fault for fault in own if family_of(injection.op) in map(family_of, fault.ops)]

    request = HuntRequest(budget_s=BUDGET_S, sdks=[SDK], builds=[RELEASE, name], from_catalogue=False)
    hunt = hunted(service, request, lambda so_far: bool(its_faults(so_far)))
    outcome = ", ".join(f"{fault.verdict}, owner {fault.owner}" for fault in its_faults(hunt)) or "MISSED"
    others = len(hunt.faults) - len(its_faults(hunt))
    report(f"{injection.op}: {injection.what}", f"{outcome}; {hunt.spent_s:.0f} s, {hunt.tried} cases, {others} others")
    return bool(its_faults(hunt))


def _patched(injection: Injection, folder: Path) -> Path:
    path = PurePosixPath("backends/qualcomm", injection.file)
    source = Path(sysconfig.get_path("purelib"), "executorch", path).read_text(encoding="utf-8")
    if source.count(injection.old) != 1:
        raise RuntimeError(f"{injection.file} does not hold {injection.old!r} just once")
    patched = source.replace(injection.old, injection.new).encode()
    return patched_environment(Path(sys.executable), folder, {path: patched})

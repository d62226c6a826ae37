"""The report of where phones and the emulator disagree, from stored results."""

import pytest

from tests.evidence import SIGNAL
from tests.service.phone_rack import Rack

REPORT = "/devices/emulator/agreement"
NAMES = ("op/a/agrees", "op/a/missed", "op/b/false-alarm", "op/b/other", "op/c/unsteady")


def cases(*names, size=4):
    return [{"id": name, "op": "aten.relu.default", "args": [{"shape": [size]}]} for name in names]


def emulate(bench, name, output=SIGNAL, **changes):
    bench.submit(**{"cases": cases(name)} | changes)
    bench.work(lambda target: output)


def on_phone(rack, serial, name, observation=None, **changes):
    rack.submit(**{"cases": cases(name), "serial": serial} | changes)
    cell = rack.run(serial, observation)
    assert rack.cells(serial) is None
    return cell


@pytest.fixture
def rack(bench):
    rack = Rack(bench, "A", "B", "V")
    for serial in "AB":
        rack.phones[serial]["executor"] = "device"
    rack.announce()
    return rack


def test_each_kind_of_disagreement_is_listed_under_its_op(bench, rack):
    for name in NAMES:
        emulate(bench, name, -SIGNAL if "/b/" in name else SIGNAL)
    wrong = rack.ran(-SIGNAL)
    runs = (None, wrong, None, rack.crash(), wrong)
    ids = [on_phone(rack, "A", name, run) for name, run in zip(NAMES, runs, strict=True)]
    on_phone(rack, "B", "op/c/unsteady")
    on_phone(rack, "V", "op/a/missed")
    report = bench.get(REPORT)
    real, virtual = report["socs"]
    kinds = [
        (op["op"], op["pairs"], op["same_sqnr"], [each["kind"] for each in op["disagreements"]]) for op in real["ops"]
    ]
    assert kinds == [
        ("op/b", 2, 0, ["false_alarm", "other_verdict"]),
        ("op/a", 2, 1, ["missed"]),
        ("op/c", 1, 1, ["unsteady"]),
    ]
    assert real["ops"][1]["disagreements"][0]["phone_result"] == ids[1]
    assert "the emulator agreed on 1 of 5 cells of 3 ops, and missed 1 fault." in report["summary"]
    assert (real["executor"], virtual["executor"], virtual["pairs"]) == ("device", "virtual", 1)
    page = bench.http.get("/ui/devices/agreement").text
    assert (f'/ui/results/{ids[1]}"' in page, "tests only the agent and the runner" in page) == (True, True)
    assert bench.get(f"{REPORT}?select=soc:SM8750")["socs"] == []


def test_virtual_phones_and_unlike_results_are_no_evidence(bench, rack):
    assert bench.get(REPORT)["summary"].startswith("There is no evidence")
    emulate(bench, "op/a/virtual")
    on_phone(rack, "V", "op/a/virtual")
    emulate(bench, "op/a/edited", cases=cases("op/a/edited", size=5))
    emulate(bench, "op/a/other-sdk", sdks=["2.47.0"])
    emulate(bench, "op/a/other-soc", socs=["SM8750"])
    for name in ("edited", "other-sdk", "other-soc", "never-emulated"):
        on_phone(rack, "A", f"op/a/{name}")
    report = bench.get(REPORT)
    assert report["summary"].startswith("There is no evidence")
    assert [(each["executor"], each["pairs"], each["unpaired"]) for each in report["socs"]] == [
        ("device", 0, 4),
        ("virtual", 1, 0),
    ]


def test_selector_of_one_executor_is_refused(bench):
    assert bench.http.get(f"{REPORT}?select=executor:device").is_client_error

"""The lines here are written after the forms that QNN, ExecuTorch and adb print. Blame is model-labelled."""

import re
from pathlib import Path

import pytest

from hexrig.judging.diagnosis import diagnose
from hexrig.judging.diagnosis.lines import Level
from hexrig.judging.diagnosis.matching import match_rule
from hexrig.judging.diagnosis.rule import Phrase, Rule
from hexrig.judging.diagnosis.rules import RULES, compiler, process
from hexrig.judging.lab_faults import KILLS_PHONE

FAULTS = {
    ("graph_prepare", "program"): [
        'QnnDsp <E> "aten_gelu_default_3" generated: could not create op',
        "[trace] graph_prepare.cc:301:ERROR:could not create op: q::Gather.tcm",
        "<E> RouterWindows graph prepare failed 18",
        "<E> graphMainFinalizePostPrepare: prepare failed (err=17), skipping post-prepare steps",
    ],
    ("lowering_error", "program"): [
        "RuntimeError: permute(sparse_coo): number of dimensions in the tensor input does not match the length of "
        "the desired ordering of dimensions i.e. input.dim() = 2 is not equal to len(dims) = 4"
    ],
    ("vtcm_exceeded", "program"): ["<E> Requires 0x900000 bytes of TCM, which is greater than the TCM size"],
    ("graph_too_large", "program"): [
        "fa_alloc.cc:90::ERROR:graph requires estimated allocation of 3000000 KB, limit is 2097152 KB"
    ],
    ("dsp_memory", "program"): ["<E> Context create from binary failed for context 2, err 1002"],
    ("version_mismatch", "lab"): [
        "<E> Skel lib id mismatch: expected (v2.47.0.1), detected (v2.30.0.2)",
        "<E> Fail to create context from binary with err 0x1388",
    ],
    ("soc_mismatch", "lab"): ["<E> Request feature arch with value 79 unsupported"],
    ("soc_unknown", "lab"): ["<E> Dsp startup: SoC model (SnapdragonModel) is unknown"],
    ("skel_load", "lab"): ["E/QnnDsp  (  311): Failed to load skel, error: 1002"],
    ("fastrpc_setup", "lab"): ["<E> DspTransport.openSession qnn_open failed, 0x00000072, prio 100"],
    ("library_missing", "lab"): ['CANNOT LINK EXECUTABLE "./runner": library "libQnnSystem.so" not found'],
    ("module_missing", "lab"): ["E   ModuleNotFoundError: No module named 'torchao'"],
    ("dsp_restart", "unknown"): ["V/adsprpc (  88): ##### Process on cDSP0 CRASHED!!! #####"],
    ("delegate_init", "unknown"): ["<E> Can't create context from binary. Error 30010."],
    ("execute_failed", "unknown"): ["<E> Dma execution failed on the skel side. result = 6006"],
    ("kernel_missing", "program"): ["[method.cpp:700] Missing operator: [3] aten::erfinv.out"],
    ("input_mismatch", "program"): ["Input 0 has unexpected scalar type: expected Float but was Long."],
    ("device_lost", "lab"): ["error: device offline", "a1b2c3d4\toffline", "adb: no devices/emulators found"],
    ("device_unauthorized", "lab"): ["a1b2c3d4       unauthorized usb:1-2 transport_id:4"],
    ("device_storage", "lab"): ["adb: error: failed to copy 'a' to 'b': remote Read-only file system"],
    ("adb_server", "lab"): ["adb server version (40) doesn't match this client (41); killing..."],
    ("output_missing", "unknown"): ["adb: error: failed to stat remote object 'out': No such file"],
    ("crash", "unknown"): [
        "F/libc    ( 12): Fatal signal 6 (SIGABRT), code -1 (SI_QUEUE) in tid 12 (qnn_executor_ru), pid 12",
        "run.sh: line 3:   812 Segmentation fault      (core dumped) python export.py",
    ],
    ("python_exception", "unknown"): ["IndexError: tuple index out of range", "KeyError: 'conv.weight'"],
    ("unknown", "unknown"): ["[ERROR] [Qnn ExecuTorch]:  <E> Flux capacitor overrun", "Error: it broke"],
}  # fmt: skip

HARMLESS = [
    "[ERROR] [Qnn ExecuTorch]:  <E> unexpected GraphHtpSettings option 12",
    "[ERROR] [Qnn ExecuTorch]:  <E> inDims is NULL",
    "E0102 03:04:05.678000 9 torch/_subclasses/fake_tensor.py:32] failed while attempting to run meta for aten.t",
    "E 00:00:00.2 executorch:runner.cpp:26] ignoring error from set_output_data_ptr(): 0x2",
    "[WARNING] [Qnn ExecuTorch]:  <W> Failed to create new env handle with error 1100",
    "[INFO] [Qnn ExecuTorch]: Failed to load skel is what an error would say",
    "[INFO 2026-01-02 03:04:05,678 qnn_preprocess.py:115] Visiting: error_failed_1, aten.add.Tensor",
    "INFO:root:RuntimeError: is never raised",
    "/lib/image.py:13: UserWarning: Failed to load: libjpeg.so.9: cannot open shared object file",
    "[QNN Partitioner Op Support]: aten.relu.default | True",
    "max error 0.001, 0 failed",
    "preparing offline",
    "a1b2c3d4\tdevice",
    '    raise RuntimeError("Failed to initialize QNN backend")',
]


@pytest.mark.parametrize(
    ("line", "kind", "blame"), [(line, *fault) for fault, lines in FAULTS.items() for line in lines]
)
def test_line_alone_gets_its_kind_and_blame(line: str, kind: str, blame: str) -> None:
    assert [(d.kind, d.blame, d.line) for d in diagnose(line)] == [(kind, blame, 1)]


@pytest.mark.parametrize("line", HARMLESS)
def test_harmless_line_gives_nothing(line: str) -> None:
    assert diagnose(line) == []


def test_limit_is_stated_with_its_values() -> None:
    [found] = diagnose(
        'seq.cc:14:ERROR:A single op, "q::Pad" (Op ID: 12ab), requires 0x500000 bytes of TCM, '
        "which is greater than the TCM size of 0x400000!"
    )
    assert found.values == {"htp_op": "q::Pad", "required_bytes": "0x500000", "available_bytes": "0x400000"}
    assert found.constraint == "one op must fit in VTCM, but q::Pad needs 0x500000 bytes of 0x400000"


def test_error_that_spoils_the_numbers_names_its_limit() -> None:
    [found] = diagnose("fp16_conv.cc:516::ERROR:required_h_before > filt_h, required_h_before = 4 and filt_h = 3")
    assert found.constraint == "a convolution's padding (4) must not exceed its kernel's height (3)"


def test_traceback_behind_torchs_logger_gives_only_its_exception() -> None:
    lines = ['  File "a.py", line 3, in f', "    r = func(*args)", "        ~~~~^^^^^^^", "KeyError: 'scale'"]
    log = "".join(f"E0102 03:04:05.678000 9 torch/fake_tensor.py:32] {line}\n" for line in lines)
    assert [found.message for found in diagnose(log)] == ["KeyError: 'scale'"]


def example_of(template: str) -> str:
    fillers = {"n": "7", "aten": "aten.abs.default"}
    text = re.sub(r"\{\w+(?::(\w+))?\}", lambda field: fillers.get(field[1], "word1"), template)
    return text.strip("^$").replace("*", " etc ")


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.kind.name)
def test_no_phrase_is_hidden_by_a_rule_of_another_kind(rule: Rule) -> None:
    for template in rule.phrases:
        text = example_of(template) + (f" err {rule.codes[0]}" if rule.codes else "")
        match = match_rule(text, Level.ERROR)
        assert match is not None, template
        assert match.rule.kind is rule.kind, template


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule.constraint], ids=lambda rule: rule.kind.name)
def test_constraint_uses_only_values_that_every_phrase_has(rule: Rule) -> None:
    for template in rule.phrases:
        fields = Phrase(template).fields_in(example_of(template))
        assert fields is not None
        assert set(re.findall(r"\{(\w+)\}", rule.constraint or "")) <= fields.keys() - {"node", "op", "code"}


def test_manual_lists_every_kind_with_its_blame() -> None:
    rules = (
        *RULES,
        *compiler.RAISED_IN_STAGE.values(),
        process.EXCEPTION,
        process.LAB_FAILED,
        process.OVER_MEMORY_LIMIT,
        process.OVER_OTHER_LIMIT,
    )
    manual = (Path(__file__).parents[4] / "docs" / "diagnostics.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.+?`) \| (program|lab|unknown) \|", manual, re.MULTILINE)
    listed = {(kind, blame) for kinds, blame in rows for kind in re.findall(r"\w+", kinds)}
    assert listed == {(rule.kind.name, rule.kind.blame) for rule in rules} | {(KILLS_PHONE, "program")}

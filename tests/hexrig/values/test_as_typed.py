"""Values as people type them, through the types that the command, the API, files and forms share."""

import pytest
from pydantic import ValidationError

from hexrig.access import TokenRequest
from hexrig.case import Expectation, TensorSpec
from hexrig.compare.selector import parse_selector
from hexrig.errors import InputError
from hexrig.hunt import HuntRequest
from hexrig.inputs.recipe_options import typed_options
from hexrig.job import JobFilter, JobRequest, RerunRequest
from hexrig.known_issue import KnownIssue
from hexrig.latency import LatencyRequest
from hexrig.recipe import ACTIVATION_BITS, Recipe, parse_precision
from hexrig.result_filter import ResultFilter
from hexrig.toolchain import Sdk
from hexrig.values.sdks import SDK_WHEELS, resolve_sdk
from hexrig.values.socs import HTP_ARCH_BY_SOC, SOC_BY_MARKETING_NAME, parse_soc


def job(**fields):
    return JobRequest(cases=["smoke"], **fields)


def issue(**fields):
    return KnownIssue(cases="a", signatures="mismatch", reason="why", **fields)


@pytest.mark.parametrize("typed", ["2.51.0.260101", " v2.51.0.260101 ", "2.51.0.260101093845_123456", "V2.51.0"])
def test_sdk_may_have_its_build_date(typed):
    assert (resolve_sdk(typed, SDK_WHEELS), Sdk(version=typed).version) == ("2.51.0", "2.51.0")
    assert [issue(sdk_from=typed, sdk_to=typed).has_sdk(sdk) for sdk in ("2.50.40", "2.51.0")] == [False, True]


@pytest.mark.parametrize("typed", ["2.51.1.260101", "2.51.0.1", "2.51.260101"])
def test_build_date_does_not_make_another_sdk_a_known_one(typed):
    with pytest.raises(InputError, match="unknown SDK"):
        resolve_sdk(typed, SDK_WHEELS)


def test_soc_may_have_its_marketing_name():
    for typed, soc in {
        "Snapdragon 8 Gen 3": "SM8650",
        "Qualcomm® Snapdragon™ 8 Gen 3 Mobile Platform": "SM8650",
        "snapdragon-8-gen-2": "SM8550",
        "SD8Gen1": "SM8450",
        "8+ Gen 1": "SM8475",
        "8 Gen 1+": "SM8475",
        "Snapdragon 8 Plus Gen 1": "SM8475",
        "Snapdragon 8s Gen 3": "SM8635",
        "Snapdragon 8 Elite for Galaxy": "SM8750",
        "Snapdragon 8 Elite Gen 5": "SM8850",
        "Snapdragon 8 Gen 5": "SM8845",
        "Qualcomm SM 8650": "SM8650",
    }.items():
        found = (*job(socs=[typed]).socs, *issue(soc=typed).socs, parse_selector(f"soc:{typed},sdk:2").terms["soc"])
        assert found == (soc, soc, soc), typed
    assert set(SOC_BY_MARKETING_NAME.values()) < set(map(parse_soc, HTP_ARCH_BY_SOC)) == set(HTP_ARCH_BY_SOC)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("Gen 3", "could be any of Snapdragon 7+ Gen 3 (SM7675), 8s Gen 3 (SM8635), 8 Gen 3 (SM8650)"),
        ("Snapdragon 8", "could be any of"),
        ("Snapdragon 7 Gen 3", "unknown SoC 'Snapdragon 7 Gen 3'; give its part number, or one of Snapdragon 778G"),
        ("Snapdragon", "give its part number"),
    ],
)
def test_soc_is_never_guessed(typed, words):
    with pytest.raises(InputError) as refusal:
        parse_soc(typed)
    assert words in str(refusal.value)


def test_precision_may_name_its_weights_first():
    for typed, precision in {
        "W8A16": "16a8w",
        "w4a8": "8a4w",
        "A16W4": "16a4w",
        "8w16a": "16a8w",
        "W4A16-block": "16a4w_block",
        "16a4w block": "16a4w_block",
        "w8afp16": "fp16a8w",
        "Float16": "fp16",
    }.items():
        assert job(precisions=[typed]).precisions == [*issue(precision=typed).precisions] == [precision], typed
    assert list(map(parse_precision, ACTIVATION_BITS)) == list(ACTIVATION_BITS)
    assert Recipe(precision="W8A8", module_precisions=["head:W8A16"]).key == "8a8w[module_precisions=head:16a8w]"
    with pytest.raises(InputError, match="unknown precision 'W16A8'"):
        parse_precision("W16A8")


def test_choice_may_have_any_case_and_separators():
    options = typed_options(["Observer = MinMax", "observer=MovingAverage", "Per-Channel-Linear=True"], "--option")
    assert [recipe.key for recipe in job(precisions=["8a8w"], options=options).all_recipes()] == [
        "8a8w[observer=minmax;per_channel_linear=true]",
        "8a8w[observer=moving_average;per_channel_linear=true]",
    ]
    assert job(options={"Block-Size": 32}).options == {"block_size": [32]}
    assert (job(run_on=" Device").run_on, HuntRequest(run_on="NONE").run_on) == ("device", "none")
    assert JobFilter(state=["Running"]).state == ["running"]
    assert ResultFilter(verdict=["Compile-Error"]).verdict == ["compile_error"]
    assert TokenRequest(name="ci", scopes=["Submit-Code"]).scopes == ["submit_code"]
    assert LatencyRequest(performance_mode="PowerSaver").performance_mode == "power_saver"
    assert (Expectation(task="Language").task, TensorSpec(shape=[], dtype="Int8").dtype) == ("language", "int8")
    assert RerunRequest(only="Failed").only == "failed"
    with pytest.raises(ValidationError, match="'minmax', 'moving_average'"):
        Recipe(precision="8a8w", observer="Max")


def test_label_loses_the_spaces_around_its_key_and_value():
    assert job(labels={"branch ": " my main "}).labels == {"branch": "my main"}
    assert JobFilter(label=["branch = a = b"]).label == ["branch=a = b"]
    assert str(parse_selector("label: branch = main , sdk:2.51")) == "sdk:2.51,label:branch=main"


def test_memory_may_have_a_unit_and_a_programs_small_number_stays_as_it_is():
    typed = ["8G", "1.5 GB", "2gib", "4096", "64M", 8]
    assert [job(memory_mb=each).memory_mb for each in typed] == [8192, 1536, 2048, 4096, 64, 8]
    for bad, words in [("8T", "not an amount of memory"), ("0G", "greater than 0"), ("9999G", "less than")]:
        with pytest.raises(ValidationError, match=words):
            job(memory_mb=bad)

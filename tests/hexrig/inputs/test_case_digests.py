import pytest

from hexrig.case import OpCase, SourceCase
from hexrig.errors import InputError
from hexrig.inputs.case_file import check_case
from hexrig.recipe import Recipe

SOURCE = "import torch\n\nModel = torch.nn.ReLU\n\n\ndef inputs():\n    return (torch.randn(4),)\n"


def checked(source):
    return check_case(SourceCase(id="mine", source=source))


def test_digests_never_change():
    """Stored results are compared by them."""
    assert checked(SOURCE).digest[:16] == "f57ef9bcf3645415"
    assert check_case(OpCase(id="mine", op="aten.relu", args=[{"shape": [4]}])).digest[:16] == "b4bc7b44a3a8ab63"


@pytest.mark.parametrize(
    "saved",
    ["\ufeff" + SOURCE, SOURCE.replace("\n", "\r\n"), SOURCE.replace("\n", "\r"), SOURCE.rstrip(), SOURCE + "\n\n  "],
)
def test_file_is_one_case_however_it_was_saved(saved):
    assert checked(saved) == checked(SOURCE)


def test_trailing_spaces_count_only_inside_a_string():
    assert checked(SOURCE.replace("\n", " \t\n")).digest == checked(SOURCE).digest
    assert checked(SOURCE + 'TEXT = """a \nb"""').digest != checked(SOURCE + 'TEXT = """a\nb"""').digest


def test_expectation_changes_the_case_but_not_its_program():
    plain, strict = checked(SOURCE), checked(SOURCE + "\nexpect = {\n    'min_sqnr_db': 50,\n}\n")
    assert (strict.expect.min_sqnr_db, strict.program_digest) == (50, plain.program_digest)
    assert strict.digest != plain.digest


@pytest.mark.parametrize("rest", ["\nGAIN = expect['min_sqnr_db']", "; GAIN = 2"])
def test_expectation_that_the_program_may_depend_on_is_part_of_it(rest):
    one, other = (checked(f"{SOURCE}expect = {{'min_sqnr_db': {db}}}{rest}") for db in (40, 50))
    assert one.program_digest != other.program_digest


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("expect = dict(min_sqnr_db=3)", "plain literals"),
        ("expect = {'min_sqnr_db': {'8a8': 3}}", "8a8w"),
        ("expect = {'fusions': {'conv+prelo': True}}", "conv\\+prelu"),
        ("expect = {'cpu_ops': 'aten.mul'}", "expect.cpu_ops"),
    ],
)
def test_bad_expectation_names_its_cause(statement, words):
    with pytest.raises(InputError, match=words):
        checked(SOURCE + statement)


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"precision": "8A8W", "per_channel_conv": True, "block_size": 64}, "8a8w"),
        ({"precision": "fp16", "observer": "minmax", "dlbc": True}, "fp16[dlbc=true]"),
        ({"precision": "16a4w_block", "block_size": 64}, "16a4w_block[block_size=64]"),
        ({"precision": "8a8w", "float_ops": ["aten.mul", "aten.add", "aten.mul"]}, "8a8w[float_ops=aten.add+aten.mul]"),
    ],
)
def test_recipes_key_holds_the_options_that_matter(options, key):
    assert Recipe.model_validate(options).key == key

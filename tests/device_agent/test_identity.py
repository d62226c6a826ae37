import pytest

from hexrig.observation import Executor
from hexrig.work import Phone
from hexrig_agent.identity import identify, parse_survey, soc_of, state_problem

FACTS = {
    "soc_model": "SM8650",
    "soc_id": "557",
    "model": "SM-S928B",
    "booted": "1",
    "machine": "aarch64",
    "fastrpc": "/dev/adsprpc-smd",
}


@pytest.mark.parametrize(
    ("soc_model", "soc_id", "soc"),
    [
        ("SM8650", "", "SM8650"),
        ("SM8750P", "", "SM8750"),
        ("SM8650-AB", "", "SM8650"),
        ("sm8550", "", "SM8550"),
        ("SM8475", "457", "SM8475"),
        ("", "415", "SM8350"),
        ("QCS8550", "600", "SM8550"),
        ("SM86501", "", None),
        ("Tensor G4", "", None),
        ("", "", None),
    ],
)
def test_soc_is_read_from_its_name_then_its_number(soc_model: str, soc_id: str, soc: str | None) -> None:
    assert soc_of(soc_model, soc_id) == soc


def test_snapdragon_with_a_compute_dsp_is_a_device() -> None:
    assert identify("R5C", FACTS) == Phone(serial="R5C", soc="SM8650", model="SM-S928B", executor=Executor.DEVICE)


@pytest.mark.parametrize("lacking", [{"fastrpc": ""}, {"machine": "x86_64"}])
def test_properties_alone_never_make_a_device(lacking: dict[str, str]) -> None:
    phone = identify("R5C", FACTS | lacking)
    assert (phone.executor, phone.problem) == (Executor.VIRTUAL, None)


def test_unknown_soc_is_a_problem_that_quotes_the_phone() -> None:
    phone = identify("R5C", FACTS | {"soc_model": "SM7635", "soc_id": "636"})
    assert phone.soc is None
    assert "'SM7635'" in phone.problem
    assert "SM8650" in phone.problem


def test_booting_phone_takes_no_work() -> None:
    assert "booting" in identify("R5C", FACTS | {"booted": ""}).problem


def test_survey_ignores_noise_and_fills_gaps() -> None:
    facts = parse_survey("WARNING: linker\nmodel=a=b \r\nmachine=aarch64\n")
    assert facts == dict.fromkeys(FACTS, "") | {"model": "a=b", "machine": "aarch64"}


@pytest.mark.parametrize(
    ("state", "advice"),
    [
        ("unauthorized", "allow USB debugging"),
        ("offline", "adb reconnect"),
        ("no permissions (user in plugdev group); see the manual", "udev"),
        ("recovery", "boot it into Android"),
    ],
)
def test_state_says_what_to_do(state: str, advice: str) -> None:
    assert advice in state_problem(state)

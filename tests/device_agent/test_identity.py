import pytest

from hexrig.observation import Executor
from hexrig.work import Phone, Vitals
from hexrig_agent.identity import identify, parse_survey, parse_vitals, soc_of, state_problem

FACTS = {
    "soc_model": "SM8650",
    "soc_id": "557",
    "model": "SM-S928B",
    "android_version": "15",
    "android_build": "samsung/e3q:15",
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
        ("", "604", "SM8550"),
        ("", "498", "QCM6490"),
        ("SM86501", "", None),
        ("Tensor G4", "", None),
        ("", "", None),
    ],
)
def test_soc_is_read_from_its_name_then_its_number(soc_model: str, soc_id: str, soc: str | None) -> None:
    assert soc_of(soc_model, soc_id) == soc


def test_snapdragon_with_a_compute_dsp_is_a_device() -> None:
    assert identify("R5C", FACTS | {"soc_model": "SM8650-AB"}, Vitals()) == Phone(
        serial="R5C",
        soc="SM8650",
        soc_model="SM8650-AB",
        soc_id="557",
        model="SM-S928B",
        android_version="15",
        android_build="samsung/e3q:15",
        executor=Executor.DEVICE,
    )


@pytest.mark.parametrize("lacking", [{"fastrpc": ""}, {"machine": "x86_64"}])
def test_properties_alone_never_make_a_device(lacking: dict[str, str]) -> None:
    phone = identify("R5C", FACTS | lacking, Vitals())
    assert (phone.executor, phone.problem) == (Executor.VIRTUAL, None)


def test_vitals_are_read_from_dumpsys() -> None:
    output = """Current Battery Service state:
  Max charging voltage: 5000000
  present: true
  level: 57
  voltage: 3951
  temperature: 314
  capacity level: 3
Thermal Status: 1
Cached temperatures:
    Temperature{mValue=41.2, mType=0, mName=CPU0, mStatus=0}
free blocks: 1000 of 4096
"""
    assert parse_vitals(output) == Vitals(battery_percent=57, temperature_c=31.4, thermal_status=1, free_bytes=4096000)


def test_board_without_a_battery_is_not_flat() -> None:
    assert parse_vitals("  present: false\n  level: 0\n  temperature: 0\n") == Vitals()


def test_booting_phone_takes_no_work() -> None:
    assert "booting" in identify("R5C", FACTS | {"booted": ""}, Vitals()).problem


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

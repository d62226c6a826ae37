"""The SoCs that ExecuTorch's QNN backend can target."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from hexrig.errors import InputError, unknown_value
from hexrig.record import OPEN

HTP_ARCH_BY_SOC = {
    "SM8350": 68,
    "SM8450": 69,
    "SM8475": 69,
    "SM7675": 73,
    "SM8550": 73,
    "SM8635": 73,
    "SM8650": 75,
    "SM8750": 79,
    "SM8845": 81,
    "SM8850": 81,
    "QCM6490": 68,
    "QCS9100": 73,
    "SA8255": 73,
    "SA8295": 68,
    "SA8540": 68,
    "SA8797": 81,
    "SAR2230P": 81,
    "SC8380XP": 73,
    "SC8480XP": 81,
    "SSG2115P": 73,
    "SSG2125P": 73,
    "SW6100": 81,
    "SXR1230P": 73,
    "SXR2230P": 69,
    "SXR2330P": 79,
}
# Other names of the same chips, which ExecuTorch lacks. Linux's device trees build each pair on one chip's file.
SOC_BY_ALIAS = {"QCS6490": "QCM6490", "SM7325": "QCM6490", "QCM8550": "SM8550", "QCS8550": "SM8550"}
# What follows "Snapdragon" in the names under which the chips are sold.
SOC_BY_MARKETING_NAME = {
    "778G": "QCM6490",
    "888": "SM8350",
    "7+ Gen 3": "SM7675",
    "8 Gen 1": "SM8450",
    "8+ Gen 1": "SM8475",
    "8 Gen 2": "SM8550",
    "8s Gen 3": "SM8635",
    "8 Gen 3": "SM8650",
    "8 Elite": "SM8750",
    "8 Gen 5": "SM8845",
    "8 Elite Gen 5": "SM8850",
}
_BRANDING = re.compile(r"QUALCOMM|SNAPDRAGON|^SD(?=\s*\d)|MOBILE PLATFORM|FOR GALAXY|\((R|TM)\)|[®™\s_-]")
SOCS_WITHOUT_FP16 = {"SM7675", "SM8635"}
DEFAULT_SOC = "SM8650"


def parse_soc(text: str) -> str:
    """Gives a typed SoC by the name that ExecuTorch has for its chip, or refuses an unknown one."""
    name = _unbranded(text)
    if (soc := SOC_BY_ALIAS.get(name, name)) in HTP_ARCH_BY_SOC:
        return soc
    sold_as = {_unbranded(each): each for each in SOC_BY_MARKETING_NAME}
    if name in sold_as:
        return SOC_BY_MARKETING_NAME[sold_as[name]]
    if name and len(fitting := [each for plain, each in sold_as.items() if name in plain]) > 1:
        raise InputError(f"SoC {text!r} could be any of {_with_socs(fitting)}")
    if re.search("SNAPDRAGON|GEN|ELITE", text.upper()):
        raise InputError(f"unknown SoC {text!r}; give its part number, or one of {_with_socs(SOC_BY_MARKETING_NAME)}")
    raise InputError(unknown_value("SoC", text, HTP_ARCH_BY_SOC))


def _unbranded(text: str) -> str:
    name = _BRANDING.sub("", text.strip().upper()).replace("PLUS", "+")
    # ExecuTorch's README writes the 8+ Gen 1 as 8 Gen 1+.
    return re.sub(r"^(\d)(GEN\d)\+$", r"\1+\2", name)


def _with_socs(names: Iterable[str]) -> str:
    return "Snapdragon " + ", ".join(f"{name} ({SOC_BY_MARKETING_NAME[name]})" for name in names)


Soc = Annotated[str, AfterValidator(parse_soc), OPEN]


def soc_of_alias(model: str) -> str | None:
    """Names the known SoC whose chip a phone's model string means, as SM7325-AE does. Any other string gives None."""
    name = re.match(r"[A-Z]+\d+", model.upper())
    return SOC_BY_ALIAS.get(name[0]) if name else None


def soc_order(soc: str) -> tuple[int, str]:
    """Gives a key that sorts SoCs with the oldest HTP first."""
    return HTP_ARCH_BY_SOC.get(soc, 0), soc

"""The SoCs that ExecuTorch's QNN backend can target."""

import re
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
SOCS_WITHOUT_FP16 = {"SM7675", "SM8635"}
DEFAULT_SOC = "SM8650"


def parse_soc(text: str) -> str:
    """Gives a typed SoC by the name that ExecuTorch has for its chip, or refuses an unknown one."""
    name = text.strip().upper()
    soc = SOC_BY_ALIAS.get(name, name)
    if soc not in HTP_ARCH_BY_SOC:
        raise InputError(unknown_value("SoC", text, HTP_ARCH_BY_SOC))
    return soc


Soc = Annotated[str, AfterValidator(parse_soc), OPEN]


def soc_of_alias(model: str) -> str | None:
    """Names the known SoC whose chip a phone's model string means, as SM7325-AE does. Any other string gives None."""
    name = re.match(r"[A-Z]+\d+", model.upper())
    return SOC_BY_ALIAS.get(name[0]) if name else None


def soc_order(soc: str) -> tuple[int, str]:
    """Gives a key that sorts SoCs with the oldest HTP first."""
    return HTP_ARCH_BY_SOC.get(soc, 0), soc

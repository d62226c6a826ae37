"""The fields that say which cells to run, which the forms for a job and for a schedule share."""

import re
from typing import Any

from pydantic import BaseModel

from hexrig.errors import InputError
from hexrig.inputs.recipe_options import typed_options
from hexrig.inputs.text import without_mark
from hexrig.job import DEFAULT_PRECISIONS
from hexrig.recipe import ACTIVATION_BITS, Recipe
from hexrig.values.sdks import version_order
from hexrig.values.socs import DEFAULT_SOC, HTP_ARCH_BY_SOC, soc_order
from hexrig_service.lab import builds_and_sdks
from hexrig_service.service import Service

SUITES = ("smoke", "demo", "ops", "fusions", "blocks", "reports", "models", "nightly")


class CellsForm(BaseModel):
    """The fields that choose cells. They stay as they were typed, so that a refused form comes back unchanged."""

    cases: str = ""
    precisions: list[str] = []
    options: str = ""
    socs: list[str] = []
    sdks: list[str] = []
    build: str = ""
    run_on: str = "emulator"

    def job_fields(self, *own_cases: object) -> dict[str, Any]:
        """Turns the form into fields of a job's request."""
        lists: dict[str, Any] = {
            "cases": [*re.findall(r"[^\s,]+", without_mark(self.cases)), *own_cases],
            "precisions": self.precisions,
            "socs": self.socs,
            "sdks": self.sdks,
        }
        # The space after `float_ops=`, which sets no ops, starts the next option.
        pairs = re.sub(r"\s*([=,])(\s+(?![\w-]+\s*=))?", r"\1", self.options).split()
        builds = [self.build] if self.build else None
        return lists | {"options": typed_options(pairs, "options"), "builds": builds, "run_on": self.run_on}


def checked(fields: dict[str, Any]) -> dict[str, Any]:
    """Refuses a job's fields if one of the form's lists is empty. Recipes may stand for precisions."""
    for name in ("cases", "precisions", "socs", "sdks"):
        if fields.get(name) == [] and not (name == "precisions" and fields.get("recipes")):
            raise InputError("choose at least one", name)
    return fields | {"precisions": fields.get("precisions") or None}


USUAL_CELLS: dict[str, Any] = {"precisions": list(DEFAULT_PRECISIONS), "socs": [DEFAULT_SOC], "sdks": ["latest"]}


def offered(service: Service) -> dict[str, list[str]]:
    """Lists the choices that the form offers: suites, precisions, options, SoCs, SDKs and builds."""
    with service.database.read() as tx:
        sdks, builds = builds_and_sdks.all_sdks(tx), builds_and_sdks.all_builds(tx)
    socs = sorted(HTP_ARCH_BY_SOC, key=soc_order)
    return {
        "suites": list(SUITES),
        "precisions": list(ACTIVATION_BITS),
        "options": [name for name in Recipe.model_fields if name != "precision"],
        "phone_socs": [soc for soc in socs if soc.startswith("SM")],
        "other_socs": [soc for soc in socs if not soc.startswith("SM")],
        "sdks": ["latest", *sorted(sdks, key=version_order, reverse=True)],
        "builds": list(dict.fromkeys([service.default_build, *builds])),
    }

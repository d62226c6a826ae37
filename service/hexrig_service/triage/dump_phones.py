"""Picks the phones on which a triage may dump the HTP's tensors, or says why there is none."""

from typing import NamedTuple

from hexrig.abilities import TENSOR_DUMP
from hexrig.toolchain import OWN_RUNNER
from hexrig_service.lab import builds_and_sdks, presence
from hexrig_service.store.database import Transaction
from hexrig_service.triage.experiments import phones_like
from hexrig_service.triage.origin import Origin


class DumpPhones(NamedTuple):
    """The phones' serials, or without any the reason."""

    serials: list[str]
    why_not: str = ""


def choose(tx: Transaction, origin: Origin, submitter: str) -> DumpPhones:
    """Picks the phone that failed, since the fault may be its alone. If that is not to be had, any like it will do."""
    result = origin.result
    if builds_and_sdks.build_named(tx, result.build).runner != OWN_RUNNER:
        advice = "`hexrig toolchain build-runner` adds it"
        return DumpPhones([], f"Only hexrig's runner dumps them, and the build {result.build} lacks it; {advice}.")
    alike = phones_like(tx, origin, submitter, result.soc, may_rest=True)
    able = {agent.name for agent in presence.live(tx, "agent") if TENSOR_DUMP in agent.abilities}
    if serials := [phone.serial for phone in alike if phone.agent in able]:
        return DumpPhones([result.serial] if result.serial in serials else serials)
    if alike:
        return DumpPhones([], f"The agent {alike[0].agent} needs an upgrade to dump them.")
    return DumpPhones([], f"No phone with {result.soc} is free for this toolchain.")

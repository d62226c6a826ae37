"""Decides whether a job may take the fast path."""

from hexrig.work import ASKED_PLAIN
from hexrig_service.lab import toolchains
from hexrig_service.lab.phone_health import Pair
from hexrig_service.store.database import Transaction


def why_plain(tx: Transaction, is_asked: bool, pairs: list[Pair]) -> str | None:
    """Says why a job of these toolchains takes the plain path, if it does.

    One toolchain decides for all, so that a difference between two builds is never one between the paths.
    """
    if is_asked:
        return ASKED_PLAIN
    barred = toolchains.barred_from_fast_path(tx)
    return next(
        (f"The build {pair[0]} may not take the fast path. {barred[pair]}" for pair in pairs if pair in barred), None
    )

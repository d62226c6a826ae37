"""Prepares the pickers that choose each side of a comparison. Each picker's value is one term of a selector."""

from typing import NamedTuple

from hexrig.compare.selector import parse_selector
from hexrig.errors import InputError
from hexrig_service.queue import job_view
from hexrig_service.queue.jobs import labels_of
from hexrig_service.store.database import Transaction
from hexrig_web.views.filters import Choices
from hexrig_web.words import EXECUTORS

OFFERED_JOBS = 30


class Picker(NamedTuple):
    """One kind of term, with the words for each term that it offers."""

    label: str
    kind: str
    terms: dict[str, str]


class Side(NamedTuple):
    """A selector as the form shows it."""

    chosen: dict[str, str]
    """The term for each picker, by its kind."""
    rest: str
    """What no picker holds."""

    @classmethod
    def of(cls, text: str) -> "Side":
        """Shares a selector's terms out among the pickers. One that cannot be read stays as it was typed."""
        try:
            selector = parse_selector(text)
        except InputError:
            return cls({}, text)
        first, *others = [f"label:{key}={value}" for key, value in selector.labels.items()] or [""]
        return cls(
            {kind: f"{kind}:{value}" for kind, value in selector.terms.items()} | {"label": first}, ",".join(others)
        )


def pickers(tx: Transaction, choices: Choices) -> list[Picker]:
    """Lists the pickers, with the terms that pick some result."""
    jobs = job_view.recent_rows(tx, OFFERED_JOBS)
    labels = sorted({f"{key}={value}" for job in jobs for key, value in labels_of(tx, job.id).items()})
    offered = {
        ("SDK", "sdk", "Any"): {sdk: sdk for sdk in reversed(choices.sdks)},
        ("Build", "build", "Any release"): {build: build for build in choices.builds},
        ("SoC", "soc", "Any"): {soc: soc for soc in choices.socs},
        ("Ran on", "executor", "Any"): EXECUTORS,
        ("Job", "job", "Any"): {job.public_id: f"{job.name or ''} {job.public_id}".strip() for job in jobs},
        ("Label", "label", "Any"): {label: label for label in labels},
    }
    return [
        Picker(label, kind, {"": unset} | {f"{kind}:{value}": words for value, words in values.items()})
        for (label, kind, unset), values in offered.items()
    ]

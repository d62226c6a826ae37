"""Parses selectors, such as `sdk:2.51.0,soc:SM8650`, which say which results to look at."""

import re
from dataclasses import dataclass, field

from hexrig import patterns
from hexrig.errors import InputError, unknown_value
from hexrig.observation import Executor
from hexrig.values.socs import parse_soc

KINDS = ("sdk", "build", "soc", "executor", "job", "label")
# A comma in a label's value is text, unless a term follows it.
_TERM_BOUNDARY = re.compile(rf",\s*(?=(?:{'|'.join(KINDS)})\s*:)", re.IGNORECASE)


@dataclass(frozen=True)
class Selector:
    """The terms that a result must all meet to be picked."""

    terms: dict[str, str] = field(default_factory=dict)
    """The value of each kind but `label`."""
    labels: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        terms = [f"{kind}:{value}" for kind, value in self.terms.items()]
        return ",".join([*terms, *(f"label:{key}={value}" for key, value in self.labels.items())])


def parse_selector(text: str) -> Selector:
    """Parses KIND:VALUE terms that are joined by commas."""
    selector = Selector()
    for chunk in _TERM_BOUNDARY.split(text.strip()):
        is_label = chunk.lower().startswith("label")
        for term in [chunk] if is_label else chunk.split(","):
            _add_term(selector, term.strip())
    return selector


def _add_term(selector: Selector, term: str) -> None:
    kind, _, value = (part.strip() for part in term.partition(":"))
    kind = kind.lower()
    if not value or not re.fullmatch(patterns.ONE_LINE, term):
        raise InputError(f"{term!r} is not KIND:VALUE, such as sdk:2.51.0; the kinds are {', '.join(KINDS)}")
    if kind not in KINDS:
        raise InputError(unknown_value("kind of selector", kind, KINDS))
    name, into = kind, selector.terms
    if kind == "label":
        name, equals, value = (part.strip() for part in value.partition("="))
        into = selector.labels
        if not (name and equals):
            raise InputError(f"{term!r} is not label:KEY=VALUE")
    elif kind == "soc":
        value = parse_soc(value)
    elif kind == "executor" and (value := value.lower()) not in set(Executor):
        raise InputError(unknown_value("executor", value, Executor))
    if into.setdefault(name, value) != value:
        raise InputError(f"a selector names one {name}, but this has {into[name]} and {value}")

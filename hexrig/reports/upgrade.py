"""The upgrade report: one HTML file that needs nothing else, and has no script."""

from datetime import datetime
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from hexrig.gate import TITLES, Gate, Topic
from hexrig.reports import phrases
from hexrig.reports.advice import Stance, advise
from hexrig.reports.fault_report import FaultChanges, op_names
from hexrig.values.counts import counted
from hexrig.values.escapes import plain_text

OPEN_ROWS = 6
OPENING_CAUSES = 3


def upgrade_html(gate: Gate, made_at: datetime, faults: FaultChanges | None = None) -> str:
    """Renders the report for a comparison: the advice, the faults that come and go, and the findings by topic."""
    advice, fields = advise(gate), phrases.cell_fields(gate)
    return _template().render(
        gate=gate,
        faults=faults or FaultChanges([], []),
        op_names=op_names,
        advice=advice,
        made_at=made_at,
        fields=fields,
        titles=TITLES | {Topic.FAILING: "New failures"},
        phrases=phrases,
        counted=counted,
        open_rows=OPEN_ROWS,
        worst=gate.about(Topic.FAILING)[:OPENING_CAUSES] if advice.stance is Stance.HOLD else [],
    )


@cache
def _template() -> Template:
    loader = PackageLoader("hexrig.reports", "templates")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_shown
    )
    return environment.get_template("upgrade.html")


def _shown(value: object) -> object:
    # A macro's output is markup, whose values have been through here already.
    return plain_text(value) if isinstance(value, str) and not hasattr(value, "__html__") else value

"""A metric, and the SQNR against float, in each report, the history and the pages."""

import csv
import io
from xml.etree.ElementTree import fromstring

import pytest

from hexrig.abilities import all_abilities
from hexrig.gate import Gate
from hexrig.observation import Reference, ReferenceScores, Sample, Scores
from hexrig_cli.output.gate_tables import print_findings
from tests.evidence import SIGNAL

NAME = "<b>|loss"
LIMITS = {"max_drop": 5, "lower_is_better": True}
CASE = {"id": "mine", "op": "aten.relu", "args": [{"shape": [4, 16]}], "expect": {"metrics": {NAME: LIMITS}}}
OLD, NEW = "sdk:2.47.0", "sdk:2.51.0"


def run(bench, sdk, figure, **request):
    """Runs a cell that is 40 dB from its quantized graph, which is 20 dB from float."""
    job, evidence = bench.submit(cases=[CASE], precisions=["8a8w"], sdks=[sdk], **request), bench.evidence
    reference = Reference(float_value=evidence.tensor(SIGNAL), quantized_value=evidence.tensor(SIGNAL * 0.9))
    of_float, of_quantized, of_program = (Scores(figures={NAME: each}) for each in (20, 21, figure))
    compiled = evidence.compiled(
        samples=(Sample(inputs=(), references=(reference,)),),
        scores=ReferenceScores(of_float=of_float, of_quantized=of_quantized, labels_digest="0" * 64),
    )
    lease = bench.claim(abilities=sorted(all_abilities()))
    (cell,) = bench.reuse(lease)
    bench.report(lease, (cell, compiled), (cell, evidence.executed(SIGNAL * 0.909, scores=of_program)))
    bench.release(lease)
    return job, cell


@pytest.mark.parametrize(
    ("figure", "change", "status"),
    [(21.5, "none", 0), (21.6, "+0.1, within tolerance", 0), (21.4, "-0.1, better", 0), (23, "+1.5, worse", 1)],
)
def test_comparison_shows_a_metric_whatever_the_verdicts(bench, capsys, figure, change, status):
    run(bench, "2.47.0", 21.5)
    run(bench, "2.51.0", figure)
    sides = {"base": OLD, "candidate": NEW}

    gate = Gate.model_validate(bench.get("/compare/gate", **sides))
    markdown, html, table = (
        bench.http.get("/compare/report", params=sides | {"format": form}).text for form in ("markdown", "html", "csv")
    )
    print_findings(gate)

    assert (gate.exit_status, gate.verdicts) == (status, {"pass": 1})
    assert f"{NAME} 20 21.5 {figure} {change}" in " ".join(capsys.readouterr().out.split())
    assert f"\\<b\\>&#124;loss | 20 | 21.5 | {figure} |" in markdown
    assert f"<td>&lt;b&gt;|loss</td><td>20</td><td>21.5</td><td>{figure}</td>" in html
    (row,) = csv.DictReader(io.StringIO(table))
    assert [float(row[f"{side}metrics.{NAME}.program"]) for side in ("base_", "")] == [21.5, figure]
    assert ("pass 40.0 dB (float 20.8)" in markdown) is (figure != 21.5)
    assert (f"&lt;b&gt;|loss {figure}" in bench.http.get("/ui/compare", params=sides).text) is (figure != 21.5)


def test_job_without_a_baseline_reports_its_metric(bench):
    job, _ = run(bench, "2.51.0", 21.5)

    markdown, junit = (bench.http.get(f"/jobs/{job}/report?format={form}").text for form in ("markdown", "junit"))

    assert "loss | 20 | 21.5 |" in markdown
    properties = {each.get("name"): float(each.get("value")) for each in fromstring(junit).iter("property")}
    figures = {f"metrics.{NAME}.{side}": each for side, each in {"float": 20, "quantized": 21, "program": 21.5}.items()}
    assert properties == pytest.approx({"sqnr_db": 40, "sqnr_float_db": 20.8, **figures}, abs=0.05)


def test_history_and_the_cells_page_have_the_metric_and_the_figure_against_float(bench):
    run(bench, "2.51.0", 21.5)
    _, cell = run(bench, "2.51.0", 22.25, fresh=True)

    (sdk,) = bench.get(f"/results/{cell}/history")["sdks"]
    page = bench.http.get(f"/ui/results/{cell}").text

    assert (sdk["metrics"], sdk["sqnr_float_db"]) == ({NAME: 22.25}, pytest.approx(20.8, abs=0.05))
    assert [each["metrics"][NAME] for each in sdk["runs"]] == [22.25, 21.5]
    assert NAME not in page
    for text in ("<b>22.25</b>", "at most 5 worse than float; lower is better", "judged by the metrics", "loss 21.5"):
        assert text in page

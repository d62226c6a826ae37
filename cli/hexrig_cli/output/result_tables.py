"""Prints results in a terminal."""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from hexrig.compare.grouping import by_cause
from hexrig.compare.notices import told_once
from hexrig.gate import NOTICES_TITLE
from hexrig.reports.matrix import Across, lay_out, varied_fields
from hexrig.reports.phrases import FIELD_TITLES, places
from hexrig.result import Decoded, Generation, Result, Verdict, other_db
from hexrig.values.figures import spell_figure
from hexrig.values.sdks import version_order
from hexrig.values.socs import soc_order
from hexrig_cli.output.latency_tables import print_latencies
from hexrig_cli.output.terminal import print_table, say

MAX_ROWS = 200
MAX_CAUSES = 40
ACROSS: Across = {"soc": soc_order, "sdk": version_order, "build": str, "run_on": str}


def _sqnrs(result: Result) -> str:
    accuracy = result.accuracy
    if accuracy is None or accuracy.quoted_db is None or result.verdict not in (Verdict.PASS, Verdict.MISMATCH):
        return ""
    other = other_db(accuracy.sqnr_db, accuracy.sqnr_float_db, accuracy.failed_float_db, digits=0)
    return f" {accuracy.quoted_db:.0f} dB {other}".rstrip()


def _verdict(result: Result | None) -> Text:
    if result is None:
        return Text("-", "dim")
    style = "green" if result.verdict.is_good else "red" if result.verdict.is_failure else "magenta"
    marks = [_sqnrs(result), " known" * bool(result.known_issue), " flaky" * result.flaky]
    marks.append(" adjusted" if result.adjustments else "")
    return Text.assemble((result.verdict.value, style), ("".join(marks), "dim"))


def print_results(results: Sequence[Result], with_causes: bool = True) -> None:
    """Prints the matrix of verdicts, the latencies, metrics and task figures, the failures' causes and the totals."""
    if not results:
        return
    _print_matrix(results)
    print_latencies(results, MAX_ROWS)
    _print_bits(results)
    _print_metrics(results)
    _print_task_figures(results)
    # Only this shows an invalid case's traceback.
    _print_causes([result for result in results if with_causes or result.verdict is Verdict.INVALID])
    _print_notices(results)
    verdicts = Counter(result.verdict for result in results)
    reused = sum(result.reused for result in results)
    counts = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in Verdict.best_first(verdicts))
    where = places(Counter(result.executor.value for result in results))
    say(f"\n{counts} ({where}{f'; {reused} reused, see --fresh' if reused else ''})", "bold")


def _print_matrix(results: Sequence[Result]) -> None:
    matrix = lay_out(results, lambda result: (result.case, result.recipe), ACROSS)
    rows = list(matrix.rows.items())
    if len(rows) > MAX_ROWS:
        rows = [(key, row) for key, row in rows if any(result and not result.verdict.is_good for result in row)]
        say(f"Only rows with a failure are shown, {MAX_ROWS} at most; --json has all.", "dim")
    others = varied_fields(matrix.columns, ("build", "run_on"))
    titles = ([each.soc, f"SDK {each.sdk}", *(getattr(each, name) for name in others)] for each in matrix.columns)
    print_table(
        ["case", "recipe", *map("\n".join, titles)], ([*key, *map(_verdict, row)] for key, row in rows[:MAX_ROWS])
    )


def _print_bits(results: Sequence[Result]) -> None:
    """Prints the widths of the cells whose recipes mix them."""
    mixed = (each for each in results if each.options.keys() & {"module_precisions", "float_ops"})
    lines = {f"{each.case} at {each.recipe}: {each.bits.summary}": None for each in mixed if each.bits}
    for line in list(lines)[:MAX_ROWS]:
        say(line)


def _print_metrics(results: Sequence[Result]) -> None:
    measured = [(each, each.accuracy) for each in results if each.accuracy and each.accuracy.metrics]
    varied = [name for name in ("build", "run_on") if len({getattr(each, name) for each, _ in measured}) > 1]
    fields = ["case", "recipe", "soc", "sdk", *varied]
    rows: list[list[str | Text]] = [
        [
            *(getattr(result, field) for field in fields),
            *(name, spell_figure(metric.float), spell_figure(metric.quantized)),
            Text(spell_figure(metric.program), "red" if name in accuracy.failed_metrics else ""),
        ]
        for result, accuracy in measured
        for name, metric in accuracy.metrics.items()
    ]
    if rows:
        say("")
        print_table(
            [*map(FIELD_TITLES.__getitem__, fields), "metric", "float", "quantized", "program"], rows[:MAX_ROWS]
        )


def _print_task_figures(results: Sequence[Result]) -> None:
    for result in results:
        if result.accuracy and result.accuracy.task:
            figures = ", ".join(f"{name} {value:.4g}" for name, value in result.accuracy.task.items())
            say(f"{result.case} at {result.recipe}, {result.soc}, SDK {result.sdk}: {figures}")
            if result.accuracy.generation:
                _print_generation(result.accuracy.generation)


def _print_generation(generation: Generation) -> None:
    def spelt(decoded: Decoded) -> str:
        return str(list(decoded.tokens)) if decoded.text is None else repr(decoded.text)

    say(f"  greedy tokens ({len(generation.program.tokens)}): {spelt(generation.program)}")
    if generation.departs_at is not None:
        say(f"  from token {generation.departs_at + 1} on, the float module differs: {spelt(generation.float)}")


def _print_notices(results: Sequence[Result]) -> None:
    if notices := told_once((result.case, result.notices) for result in results):
        say(f"\n{NOTICES_TITLE}", "bold")
        for notice in notices[:MAX_CAUSES]:
            say(f"  {notice}")
        if len(notices) > MAX_CAUSES:
            say(f"  {len(notices) - MAX_CAUSES} more; --json has all.", "dim")


def suggest_triage(result_id: int, verdict: Verdict, indent: str = "") -> None:
    """Prints the command that looks into a result, if it is a failure that a triage can explain."""
    if verdict.is_failure and verdict is not Verdict.UNSUPPORTED:
        say(f"{indent}to look into it: hexrig triage {result_id}", "dim")


def _print_causes(results: Sequence[Result]) -> None:
    """Prints one entry for a case's failure, on however many targets it is the same."""
    failures = (result for result in results if not (result.verdict.is_good or result.known_issue))
    groups = by_cause((((result.case, result.signature), result) for result in failures), limit=1)
    for group in groups[:MAX_CAUSES]:
        first, more = group.example, f" and {group.count - 1} more" if group.count > 1 else ""
        say(f"\n{first.case}: {first.verdict} at {first.recipe}, {first.soc}, SDK {first.sdk}{more}", "bold")
        say(f"  {first.summary}")
        say(f"  signature: {first.signature}", "dim")
        suggest_triage(first.id, first.verdict, indent="  ")
        if first.verdict is Verdict.INVALID and first.traceback:
            say("\n".join(f"  {line}" for line in first.traceback.splitlines()), "dim")
    if len(groups) > MAX_CAUSES:
        say(f"\n{len(groups) - MAX_CAUSES} more failures; --json has all.", "dim")

"""`hexrig devices agreement`: where phones and the emulator disagree."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hexrig_cli.output import completion

if TYPE_CHECKING:
    from hexrig.agreement import SocAgreement


def agreement(
    soc: Annotated[str | None, typer.Option(help="Only this SoC.", autocompletion=completion.socs)] = None,
    sdk: Annotated[str | None, typer.Option(help="Only this SDK.")] = None,
    build: Annotated[str | None, typer.Option(help="Only this build. One that is no release must be named.")] = None,
    all_ops: Annotated[bool, typer.Option("--all", help="Also list the ops on which they agree.")] = False,
    json: Annotated[Path | None, typer.Option(help="Write the report here.")] = None,
) -> None:
    """Show where phones and the emulator disagree, by SoC and op."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.files import STDOUT, write_json
    from hexrig_cli.output.terminal import say

    terms = {"soc": soc, "sdk": sdk, "build": build}
    with connect() as connection:
        report = connection.client.agreement(",".join(f"{kind}:{value}" for kind, value in terms.items() if value))
    if json:
        write_json(json, report.model_dump(mode="json"))
    if json != STDOUT:
        say(report.summary, "bold")
        for each in report.socs:
            _print(each, all_ops)


def _print(soc: "SocAgreement", all_ops: bool) -> None:
    from hexrig.agreement import Discord
    from hexrig_cli.output.terminal import print_table, say

    say(f"\n{soc.summary}")
    if ops := [op for op in soc.ops if all_ops or op.disagreements]:
        headers = ["op", "pairs", "same SQNR", *(kind.replace("_", " ") for kind in Discord)]
        print_table(headers, ([op.op, *map(str, (op.pairs, op.same_sqnr, *map(op.count, Discord)))] for op in ops))
    rows = [
        [
            *(each.case, each.recipe, each.sdk, each.build, each.kind.replace("_", " ")),
            f"{each.emulator_verdict} (result {each.emulator_result})",
            f"{each.phone_verdict} (result {each.phone_result})",
        ]
        for op in ops
        for each in op.disagreements
    ]
    if rows:
        say("")
        print_table(["case", "recipe", "SDK", "build", "kind", "emulator", "phone"], rows)

"""`hexrig toolchain`: builds of ExecuTorch, QNN SDKs, and which pairs of them work."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Add and list ExecuTorch builds and QNN SDKs.", no_args_is_help=True)


@app.command()
def add(
    sdk: Annotated[str | None, typer.Option(help="A version to fetch, or that of --sdk-root.")] = None,
    sdk_root: Annotated[Path | None, typer.Option(help="A full QNN SDK folder.")] = None,
    executorch: Annotated[str | None, typer.Option(help="An ExecuTorch release's version, or a wheel.")] = None,
    python: Annotated[Path | None, typer.Option(help="An environment, or interpreter, that has ExecuTorch.")] = None,
    android_build: Annotated[Path | None, typer.Option(help="A folder with a runner and the QNN backend.")] = None,
    android_commit: Annotated[str | None, typer.Option(help="The commit that it was built from.")] = None,
    build: Annotated[str | None, typer.Option("--build", "--name", help="The build's name.")] = None,
) -> None:
    """Add an SDK, a build or both, and prove the pair on a tiny model."""
    from hexrig_cli.lab.toolchain_add import BuildArguments, add_toolchain

    arguments = BuildArguments(build, executorch, python, android_build, android_commit)
    raise typer.Exit(add_toolchain(sdk, sdk_root, arguments))


@app.command("list")
def list_toolchains(json: Annotated[Path | None, typer.Option(help="Write them here.")] = None) -> None:
    """List the builds, the SDKs, and the pairs that have been tried."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.lab.toolchain_add import print_toolchains
    from hexrig_cli.output.files import STDOUT, write_json
    from hexrig_cli.output.terminal import print_table, say

    with connect() as connection:
        inventory, toolchains = connection.client.inventory(), connection.client.toolchains()
    if json:
        write_json(
            json,
            inventory.model_dump(mode="json") | {"toolchains": [t.model_dump(mode="json") for t in toolchains]},
        )
    if json == STDOUT:
        return
    names = {inventory.default_build: f"{inventory.default_build} (default)"}
    print_table(
        ["build", "from", "for phones"],
        (
            [names.get(b.name, b.name), f"{b.kind} {b.source}", "yes" if b.android_files else "no"]
            for b in inventory.builds
        ),
    )
    say("")
    print_table(
        ["SDK", "from", "for phones"],
        ([s.version, s.root or "Qualcomm's wheel", "yes" if s.android_files else "no"] for s in inventory.sdks),
    )
    if toolchains:
        say("")
        print_toolchains(toolchains)

"""`hexrig toolchain`: builds of ExecuTorch, QNN SDKs, and which pairs of them work."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Add and list ExecuTorch builds and QNN SDKs.", no_args_is_help=True)

SDK_ROOT_HELP = "A full QNN SDK: its folder, or the path or address of its zip."


@app.command()
def add(
    sdk: Annotated[str | None, typer.Option(help="A version to fetch, or that of --sdk-root.")] = None,
    sdk_root: Annotated[str | None, typer.Option(help=SDK_ROOT_HELP)] = None,
    executorch: Annotated[str | None, typer.Option(help="An ExecuTorch release's version, or a wheel.")] = None,
    python: Annotated[Path | None, typer.Option(help="An environment, or interpreter, that has ExecuTorch.")] = None,
    android_build: Annotated[Path | None, typer.Option(help="A folder with a runner and the QNN backend.")] = None,
    android_commit: Annotated[str | None, typer.Option(help="The commit that it was built from.")] = None,
    build: Annotated[str | None, typer.Option("--build", "--name", help="The build's name.")] = None,
    android_libraries: Annotated[str | None, typer.Option(help="The path or address of a qnn-runtime archive.")] = None,
    unpack_to: Annotated[Path | None, typer.Option(help="Unpack an SDK's zip here, and not in the cache.")] = None,
) -> None:
    """Add an SDK, a build or both, and prove the pair on a tiny model."""
    from hexrig_cli.lab.toolchain_add import BuildArguments, SdkArguments, add_toolchain

    arguments = BuildArguments(build, executorch, python, android_build, android_commit)
    raise typer.Exit(add_toolchain(SdkArguments(sdk, sdk_root, android_libraries, unpack_to), arguments))


@app.command()
def build_runner(
    checkout: Annotated[Path, typer.Option(help="A checkout of ExecuTorch, with its submodules.")],
    ndk: Annotated[Path, typer.Option(envvar="ANDROID_NDK_ROOT", help="An Android NDK.")],
    sdk_root: Annotated[str, typer.Option(envvar="QNN_SDK_ROOT", help=SDK_ROOT_HELP)],
    build: Annotated[str | None, typer.Option(help="The build that gets the runner, if not the default.")] = None,
    python: Annotated[Path | None, typer.Option(help="An environment that has ExecuTorch, if not hexrig's.")] = None,
    build_folder: Annotated[Path, typer.Option(help="Where to build.")] = Path("build-hexrig"),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check, and print the commands.")] = False,
) -> None:
    """Build hexrig's runner and the QNN backend for Android, and register them."""
    from hexrig_cli.lab.runner_build import RunnerBuild
    from hexrig_cli.lab.sdk_archives import sdk_folder
    from hexrig_cli.lab.toolchain_add import add_built_runner
    from hexrig_cli.lab.toolchain_files import interpreter_in
    from hexrig_cli.output.terminal import say

    runner_build = RunnerBuild(
        checkout=checkout.expanduser().resolve(),
        ndk=ndk.expanduser().resolve(),
        sdk=sdk_folder(sdk_root).resolve(),
        python=interpreter_in(python or Path(sys.executable), "--python"),
        folder=build_folder.expanduser().resolve(),
    )
    if not dry_run:
        raise typer.Exit(add_built_runner(runner_build, build))
    runner_build.check()
    say("\n".join(map(shlex.join, runner_build.commands())))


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

"""Lists hexrig's public names: `python -m tests.releases.public_names > tests/releases/names/VERSION.txt`.

Each line is a subject, a colon, and its parts: a type's fields or members, a function's parameters, a command's
options, or a route's query parameters.
"""

import enum
import inspect
import pkgutil
import typing

import typer
from fastapi import FastAPI
from pydantic import BaseModel

from hexrig.client import Client
from hexrig_cli.main import app
from hexrig_service.api.app import ROUTES

NAMED_IN_THE_MANUAL = [
    *(f"hexrig.errors.{name}Error" for name in ("Hexrig", "Input", "NotFound", "Lab")),
    *(f"hexrig.transport.{name}Error" for name in ("ServiceAway", "Access", "Conflict")),
    "hexrig.webhook.is_authentic",
]


def client_methods():
    return {
        name: each
        for name, each in inspect.getmembers(Client, inspect.isfunction)
        if name[0] != "_" or name == "__init__"
    }


def client_types():
    """Gives the classes of hexrig that the client's methods take or give, with those inside them."""
    pending = [hint for method in client_methods().values() for hint in typing.get_type_hints(method).values()]
    found = set()
    while pending:
        hint = pending.pop()
        pending += hint if isinstance(hint, list) else typing.get_args(hint)
        if isinstance(hint, type) and hint.__module__.startswith("hexrig") and hint not in found:
            found.add(hint)
            pending += [field.annotation for field in getattr(hint, "model_fields", {}).values()]
    return found


def python_parts(path):
    thing = pkgutil.resolve_name(path)
    if inspect.isfunction(thing):
        return [name for name in inspect.signature(thing).parameters if name != "self"]
    own = [each for each in thing.__mro__ if each.__module__.startswith("hexrig")]
    attributes = sorted({name for each in own for name in vars(each) if name[0] != "_" and name != "model_config"})
    if issubclass(thing, enum.Enum):
        return [
            *(f"{each.name}={each.value}" for each in thing),
            *(n for n in attributes if n not in thing.__members__),
        ]
    return [*thing.model_fields, *attributes] if issubclass(thing, BaseModel) else []


def commands(command=None, path="hexrig"):
    command = command or typer.main.get_command(app)
    found = {path: [name for each in command.params for name in (*each.opts, *each.secondary_opts) if name[0] == "-"]}
    for name, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{path} {name}")
    return found


def routes():
    api = FastAPI()
    for each in ROUTES:
        api.include_router(each.router)
    return {
        f"{method.upper()} {path}": [each["name"] for each in route.get("parameters", ()) if each["in"] != "path"]
        for path, methods in api.openapi()["paths"].items()
        for method, route in methods.items()
    }


def main():
    paths = [f"hexrig.client.Client.{name}" for name in client_methods()] + NAMED_IN_THE_MANUAL
    paths += sorted(f"{each.__module__}.{each.__name__}" for each in client_types())
    for subject, parts in ({path: python_parts(path) for path in paths} | commands() | routes()).items():
        print(f"{subject}:", *parts)


if __name__ == "__main__":
    main()

"""Reads and writes recipe options as NAME=VALUE, the form that they have on the command line and in the dashboard."""

from collections.abc import Iterable
from typing import Any

from hexrig.errors import InputError
from hexrig.recipe import LIST_OPTIONS, Recipe
from hexrig.record import as_listed


def typed_options(pairs: Iterable[str], field: str) -> dict[str, list[object]]:
    """Gives each option with all the values that it was given, still unchecked. A list is typed with commas."""
    options: dict[str, list[object]] = {}
    for pair in pairs:
        typed, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"{pair!r} is not NAME=VALUE", field)
        name = as_listed(typed.strip(), Recipe.model_fields)
        value = [part.strip() for part in text.split(",") if part.strip()] if name in LIST_OPTIONS else text.strip()
        options.setdefault(name, []).append(value)
    return options


def as_typed(recipe: Recipe) -> list[str]:
    """Spells each of a recipe's options as NAME=VALUE."""
    return [typed_pair(name, value) for name, value in recipe.options.items()]


def typed_pair(name: str, value: Any) -> str:
    """Spells one option as NAME=VALUE."""
    return f"{name}={','.join(value) if isinstance(value, list | tuple) else str(value).lower()}"

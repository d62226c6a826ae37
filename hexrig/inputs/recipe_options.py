"""Applies recipe options that were typed as NAME=VALUE, on the command line or in the dashboard's form."""

from collections.abc import Iterable, Mapping
from typing import Any

from hexrig.recipe import Recipe


def with_options(recipes: Iterable[Recipe], typed: Mapping[str, str]) -> list[dict[str, Any]]:
    """Gives each recipe's fields with the options applied, still unchecked. A list is typed with commas."""
    lists = {name for name, field in Recipe.model_fields.items() if field.default == ()}
    named = {name.replace("-", "_"): value for name, value in typed.items()}
    changes = {
        name: [part.strip() for part in value.split(",") if part.strip()] if name in lists else value
        for name, value in named.items()
    }
    return [each.options | changes | {"precision": each.precision} for each in recipes]

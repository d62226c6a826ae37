"""docs/api.md tables every route of the service, once."""

import re
from pathlib import Path

from hexrig.client import Client

PAGE = Path(__file__).parents[2] / "docs/api.md"


def column(number):
    section = PAGE.read_text(encoding="utf-8").partition("\n## Routes\n")[2].partition("\n## ")[0]
    rows = [line.split("|")[1:] for line in section.splitlines() if line.startswith("| `")]
    return [entry for row in rows for entry in re.findall(r"`([^`]+)`", row[number])]


def without_parameter_names(routes):
    return sorted(re.sub(r"\{\w+\}", "{}", route) for route in routes)


def test_table_has_exactly_the_routes_of_the_openapi_document(bench):
    paths = bench.get("/openapi.json")["paths"]
    served = [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]
    assert without_parameter_names(column(0)) == without_parameter_names(served)


def test_table_names_only_methods_that_the_client_has():
    methods = column(2)
    assert "submit" in methods
    assert [name for name in methods if not hasattr(Client, name)] == []

"""Alembic migrations of the service's database. A revision's file is `versions/NNNN_what.py`."""

from pathlib import Path


def revisions() -> list[str]:
    """Lists the revisions, oldest first, without the cost of importing Alembic."""
    return sorted(path.name.partition("_")[0] for path in Path(__file__).with_name("versions").glob("[0-9]*.py"))

"""The table of artifacts' last uses."""

from sqlalchemy import Column, Double, Table, Text

from hexrig_service.store.schema.base import metadata

# An artifact without a row was last used when it was stored. These times are by the hosts' clocks, as files' are.
artifact_uses = Table(
    "artifact_uses",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("used_at", Double, nullable=False),
    # When retention chose it for removal.
    Column("marked_at", Double),
)

"""The table of browsers' sessions and sign-in links."""

from sqlalchemy import Column, Double, ForeignKey, Table, Text

from hexrig_service.store.schema.base import metadata

sessions = Table(
    "sessions",
    metadata,
    Column("secret_hash", Text, primary_key=True),
    # Empty for a sign-in link, which is not yet a session.
    Column("key_hash", Text),
    # The stored token that signed in, or else a proof that the configured one did.
    Column("token_id", ForeignKey("tokens.id", ondelete="CASCADE"), index=True),
    Column("token_proof", Text),
    Column("expires_at", Double, nullable=False),
)

"""Stores the webhooks that admins have set. Their addresses and secrets leave this module only to be sent to."""

import secrets

import httpx
from sqlalchemy import delete, insert, select

from hexrig.errors import NotFoundError, unknown_value
from hexrig.webhook import Webhook, WebhookRequest
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema.nightly_tables import webhooks


def definitions(tx: Transaction) -> dict[str, WebhookRequest]:
    """Gives the webhooks by name, with their addresses and secrets."""
    rows = tx.all(select(webhooks).order_by(webhooks.c.name))
    return {row.name: WebhookRequest.model_validate_json(row.definition) for row in rows}


def find(tx: Transaction, name: str) -> WebhookRequest:
    """Gives a webhook with its address and secret, or raises NotFoundError."""
    known = definitions(tx)
    if name not in known:
        raise NotFoundError(unknown_value("webhook", name, known))
    return known[name]


def _view(name: str, definition: WebhookRequest, secret: str | None = None) -> Webhook:
    host = httpx.URL(definition.url).netloc.decode()
    return Webhook(name=name, form=definition.form, host=host, schedules=definition.schedules, secret=secret)


def listed(tx: Transaction) -> list[Webhook]:
    """Lists the webhooks as readers may see them: without secrets, and with only the hosts of their addresses."""
    return [_view(name, definition) for name, definition in definitions(tx).items()]


def put(tx: Transaction, name: str, request: WebhookRequest) -> Webhook:
    """Adds a webhook, or replaces it. Without a secret it keeps its old one, or gets a new one that is told once."""
    before = definitions(tx).get(name)
    kept = request.secret or (before and before.secret)
    made = None if kept else secrets.token_urlsafe(32)
    definition = request.model_copy(update={"secret": kept or made})
    tx.run(delete(webhooks).where(webhooks.c.name == name))
    tx.run(insert(webhooks).values(name=name, definition=definition.model_dump_json()))
    return _view(name, definition, made)


def remove(tx: Transaction, name: str) -> None:
    """Removes a webhook, or raises NotFoundError."""
    find(tx, name)
    tx.run(delete(webhooks).where(webhooks.c.name == name))

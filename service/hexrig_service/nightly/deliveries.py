"""Keeps the deliveries that webhooks are owed, and their attempts. `sending` makes the requests.

    pending ─▶ delivered   the receiver answered 2xx
            ─▶ failed      no retry is left, or its webhook was removed

A sender claims a delivery by putting its next attempt off. If the sender dies, the delivery is sent again under
the same id, so a receiver gets each at least once.
"""

import secrets

from pydantic import TypeAdapter
from sqlalchemy import insert, select, update

from hexrig.sweep import Sweep
from hexrig.webhook import Delivery, DeliveryAttempt, DeliveryState
from hexrig_service.nightly import webhooks
from hexrig_service.store.database import AnyRow, Transaction, as_datetime
from hexrig_service.store.schema.nightly_tables import deliveries

RETRY_DELAYS_S = (10, 60, 300, 1800, 2 * 3600, 6 * 3600, 12 * 3600)
CLAIM_S = 120

_ATTEMPTS = TypeAdapter(tuple[DeliveryAttempt, ...])
_IS_PENDING = deliveries.c.state == DeliveryState.PENDING


def _view(row: AnyRow) -> Delivery:
    return Delivery(
        id=row.public_id,
        webhook=row.webhook,
        sweep=row.sweep_id,
        state=row.state,
        created_at=as_datetime(row.created_at),
        next_attempt_at=row.next_attempt_at and as_datetime(row.next_attempt_at),
        attempts=_ATTEMPTS.validate_json(row.attempts),
    )


def newest(
    tx: Transaction, webhook: str | None = None, sweep: int | None = None, limit: int = 50, offset: int = 0
) -> list[Delivery]:
    """Lists the deliveries of one webhook, of one sweep or of all, newest first."""
    given = ((deliveries.c.webhook, webhook), (deliveries.c.sweep_id, sweep))
    query = select(deliveries).where(*(column == value for column, value in given if value is not None))
    return [_view(row) for row in tx.all(query.order_by(deliveries.c.id.desc()).limit(limit).offset(offset))]


def _add(tx: Transaction, webhook: str, sweep_id: int | None, delay_s: float) -> Delivery:
    row = {"public_id": secrets.token_hex(16), "webhook": webhook, "sweep_id": sweep_id, "attempts": "[]"}
    statement = insert(deliveries).values(
        state=DeliveryState.PENDING, created_at=tx.now, next_attempt_at=tx.now + delay_s, **row
    )
    return _view(tx.run(statement.returning(deliveries)).one())


def announce(tx: Transaction, sweep: Sweep) -> None:
    """Queues a sweep's news, if it has any, for each webhook that follows its schedule."""
    for name, webhook in webhooks.definitions(tx).items():
        if sweep.news and sweep.schedule in (webhook.schedules or [sweep.schedule]):
            _add(tx, name, sweep.id, 0)


def claim_test(tx: Transaction, webhook: str) -> Delivery:
    """Adds a test delivery that is already claimed, so that the scheduler leaves it to the caller."""
    return _add(tx, webhook, None, CLAIM_S)


def due(tx: Transaction) -> list[Delivery]:
    """Lists the pending deliveries whose next attempt is due, oldest first."""
    at = deliveries.c.next_attempt_at
    # An attempt can be further off than the longest delay only after the clock was set back.
    is_due = (at <= tx.now) | (at > tx.now + max(RETRY_DELAYS_S) + CLAIM_S)
    return [_view(row) for row in tx.all(select(deliveries).where(_IS_PENDING, is_due).order_by(deliveries.c.id))]


def claim(tx: Transaction, webhook: str) -> Delivery | None:
    """Gives a webhook's oldest due delivery, and keeps other senders from it for `CLAIM_S`."""
    delivery = next((each for each in due(tx) if each.webhook == webhook), None)
    if delivery:
        tx.run(update(deliveries).where(deliveries.c.public_id == delivery.id).values(next_attempt_at=tx.now + CLAIM_S))
    return delivery


def record(tx: Transaction, delivery_id: str, attempt: DeliveryAttempt, may_retry: bool) -> Delivery:
    """Appends an attempt to a delivery, which is then delivered, failed, or due again after a delay."""
    which = deliveries.c.public_id == delivery_id
    before = _view(tx.run(select(deliveries).where(which)).one())
    delays_s = RETRY_DELAYS_S[len(before.attempts) :] if may_retry else ()
    if attempt.error is None or before.state is DeliveryState.DELIVERED:
        state = DeliveryState.DELIVERED
    else:
        state = DeliveryState.PENDING if delays_s else DeliveryState.FAILED
    statement = (
        update(deliveries)
        .where(which)
        .values(
            state=state,
            attempts=_ATTEMPTS.dump_json((*before.attempts, attempt)).decode(),
            next_attempt_at=tx.now + delays_s[0] if state is DeliveryState.PENDING else None,
        )
    )
    return _view(tx.run(statement.returning(deliveries)).one())

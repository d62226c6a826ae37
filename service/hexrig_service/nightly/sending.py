"""Sends deliveries. No transaction is open meanwhile, and nothing of an answer is kept but its status."""

import asyncio

import httpx

from hexrig import __version__
from hexrig.reports.slack import slack_message
from hexrig.webhook import (
    DELIVERY_HEADER,
    SIGNATURE_HEADER,
    TIMESTAMP_HEADER,
    Delivery,
    DeliveryAttempt,
    Event,
    WebhookForm,
    WebhookRequest,
    signature,
)
from hexrig_service.nightly import deliveries, sweeps, webhooks
from hexrig_service.service import Service
from hexrig_service.store.database import as_datetime

TIMEOUT_S = 15.0
# These are never reached through a proxy.
LOOPBACK = ("127.0.0.1", "localhost", "::1")


def webhooks_with_due_deliveries(service: Service) -> set[str]:
    """Names the webhooks that have something to be sent now."""
    with service.database.read() as tx:
        return {delivery.webhook for delivery in deliveries.due(tx)}


def send_due(service: Service, webhook: str) -> None:
    """Sends a webhook's due deliveries one after another, oldest first."""
    while True:
        with service.database.write() as tx:
            delivery = deliveries.claim(tx, webhook)
        if delivery is None:
            return
        _attempt(service, delivery)


def send_test(service: Service, webhook: str) -> Delivery:
    """Sends a test event to a webhook, without retries, and gives what came of it."""
    with service.database.write() as tx:
        webhooks.find(tx, webhook)
        delivery = deliveries.claim_test(tx, webhook)
    return _attempt(service, delivery)


def _attempt(service: Service, delivery: Delivery) -> Delivery:
    with service.database.read() as tx:
        now, webhook = tx.now, webhooks.definitions(tx).get(delivery.webhook)
        sweep = None if delivery.sweep is None else sweeps.view(tx, delivery.sweep)
    public_url = (service.settings.public_url or "").rstrip("/")
    event = Event(
        event="news" if sweep else "test",
        delivery=delivery.id,
        url=f"{public_url}/ui/sweeps/{sweep.id}" if public_url and sweep else None,
        sweep=sweep,
    )
    status, error = _post(webhook, event, now) if webhook else (None, "the webhook was removed")
    attempt = DeliveryAttempt(at=as_datetime(now), status=status, error=error)
    with service.database.write() as tx:
        return deliveries.record(tx, delivery.id, attempt, may_retry=bool(webhook and sweep))


def _post(webhook: WebhookRequest, event: Event, now: float) -> tuple[int | None, str | None]:
    """Signs and posts an event. Gives the answer's status, if any, and what went wrong, if anything."""
    assert webhook.secret
    body = (slack_message(event) if webhook.form is WebhookForm.SLACK else event).model_dump_json().encode()
    timestamp = str(int(now))
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"hexrig/{__version__}",
        DELIVERY_HEADER: event.delivery,
        TIMESTAMP_HEADER: timestamp,
        SIGNATURE_HEADER: signature(webhook.secret, event.delivery, timestamp, body),
    }
    try:
        status = asyncio.run(_status_of_post(httpx.URL(webhook.url), headers, body))
    except TimeoutError:
        return None, f"no answer within {TIMEOUT_S:g} s"
    except httpx.ConnectError as error:
        return None, f"could not connect: {error}"
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        # Readers see this, and the message might quote the address or the answer.
        return None, f"the request failed with {type(error).__name__}"
    if httpx.codes.is_success(status):
        return status, None
    return status, f"HTTP {status}" + ("; redirects are not followed" if httpx.codes.is_redirect(status) else "")


async def _status_of_post(url: httpx.URL, headers: dict[str, str], body: bytes) -> int:
    # httpx's own timeouts are for each read, so they never end an answer that trickles.
    async with (
        httpx.AsyncClient(timeout=None, follow_redirects=False, trust_env=url.host not in LOOPBACK) as client,
        asyncio.timeout(TIMEOUT_S),
        client.stream("POST", url, headers=headers, content=body) as response,
    ):
        return response.status_code

"""The client's calls for schedules, sweeps and webhooks."""

from collections.abc import Iterator

from pydantic import TypeAdapter, ValidationError

from hexrig.client.listing import Listing
from hexrig.errors import InputError
from hexrig.schedule import Name, Schedule, ScheduleRequest
from hexrig.sweep import Sweep
from hexrig.webhook import Delivery, Webhook, WebhookRequest


class NightlyCalls(Listing):
    def schedules(self) -> list[Schedule]:
        return list(self._items(Schedule, "/schedules"))

    def schedule(self, name: str) -> Schedule:
        return Schedule.read(self._request("GET", _path("schedules", name)).content)

    def put_schedule(self, name: str, definition: ScheduleRequest) -> Schedule:
        return Schedule.read(self._request("PUT", _path("schedules", name), definition).content)

    def remove_schedule(self, name: str) -> None:
        self._request("DELETE", _path("schedules", name))

    def pause_schedule(self, name: str) -> Schedule:
        return Schedule.read(self._request("POST", f"{_path('schedules', name)}/pause").content)

    def resume_schedule(self, name: str) -> Schedule:
        return Schedule.read(self._request("POST", f"{_path('schedules', name)}/resume").content)

    def run_schedule(self, name: str) -> Sweep:
        response = self._request("POST", f"{_path('schedules', name)}/run", repeatable=False)
        return Sweep.read(response.content)

    def sweeps(self, schedule: str | None = None) -> Iterator[Sweep]:
        """Newest first."""
        return self._items(Sweep, "/sweeps", {"schedule": schedule} if schedule else None)

    def sweep(self, sweep_id: int) -> Sweep:
        return Sweep.read(self._request("GET", f"/sweeps/{sweep_id}").content)

    def cancel_sweep(self, sweep_id: int) -> Sweep:
        return Sweep.read(self._request("POST", f"/sweeps/{sweep_id}/cancel").content)

    def webhooks(self) -> list[Webhook]:
        return list(self._items(Webhook, "/webhooks"))

    def put_webhook(self, name: str, request: WebhookRequest) -> Webhook:
        # A second answer would lack the secret that the first made.
        response = self._request("PUT", _path("webhooks", name), request, repeatable=False)
        return Webhook.read(response.content)

    def remove_webhook(self, name: str) -> None:
        self._request("DELETE", _path("webhooks", name))

    def test_webhook(self, name: str) -> Delivery:
        response = self._request("POST", f"{_path('webhooks', name)}/test", repeatable=False)
        return Delivery.read(response.content)

    def deliveries(self, webhook: str | None = None, sweep: int | None = None) -> Iterator[Delivery]:
        """Newest first."""
        given = {"webhook": webhook, "sweep": sweep}
        return self._items(Delivery, "/deliveries", {name: value for name, value in given.items() if value})


def _path(collection: str, name: str) -> str:
    try:
        return f"/{collection}/{TypeAdapter(Name).validate_python(name)}"
    except ValidationError as error:
        raise InputError(f"{name!r} is no name: use up to 60 letters, digits, dots, dashes and underscores") from error

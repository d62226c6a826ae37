"""The client's calls for schedules, sweeps and webhooks."""

from collections.abc import Iterator

from pydantic import TypeAdapter, ValidationError

from hexrig.client.listing import Listing
from hexrig.errors import InputError
from hexrig.schedule import Name, Schedule, ScheduleRequest
from hexrig.sweep import Sweep
from hexrig.webhook import Delivery, Webhook, WebhookRequest


class NightlyCalls(Listing):
    """The part of `Client` that manages schedules, sweeps and webhooks."""

    def schedules(self) -> list[Schedule]:
        """Lists the schedules."""
        return list(self._items(Schedule, "/schedules"))

    def schedule(self, name: str) -> Schedule:
        """Fetches a schedule, with its next times and its running and last sweep."""
        return Schedule.read(self._request("GET", _path("schedules", name)).content)

    def put_schedule(self, name: str, definition: ScheduleRequest) -> Schedule:
        """Adds a schedule, or replaces the definition of the one with this name."""
        return Schedule.read(self._request("PUT", _path("schedules", name), definition).content)

    def remove_schedule(self, name: str) -> None:
        """Removes a schedule. Its sweeps and their results are kept."""
        self._request("DELETE", _path("schedules", name))

    def pause_schedule(self, name: str) -> Schedule:
        """Stops a schedule from starting sweeps. The times that pass are not made up for."""
        return Schedule.read(self._request("POST", f"{_path('schedules', name)}/pause").content)

    def resume_schedule(self, name: str) -> Schedule:
        """Lets a paused schedule start sweeps again."""
        return Schedule.read(self._request("POST", f"{_path('schedules', name)}/resume").content)

    def run_schedule(self, name: str) -> Sweep:
        """Starts a sweep of a schedule now, and gives it without waiting for its end."""
        response = self._request("POST", f"{_path('schedules', name)}/run", repeatable=False)
        return Sweep.read(response.content)

    def sweeps(self, schedule: str | None = None) -> Iterator[Sweep]:
        """Yields the sweeps of one schedule or of all, newest first."""
        return self._items(Sweep, "/sweeps", {"schedule": schedule} if schedule else None)

    def sweep(self, sweep_id: int) -> Sweep:
        """Fetches a sweep, with its news once it has ended."""
        return Sweep.read(self._request("GET", f"/sweeps/{sweep_id}").content)

    def cancel_sweep(self, sweep_id: int) -> Sweep:
        """Cancels a running sweep."""
        return Sweep.read(self._request("POST", f"/sweeps/{sweep_id}/cancel").content)

    def webhooks(self) -> list[Webhook]:
        """Lists the webhooks, without their addresses and secrets."""
        return list(self._items(Webhook, "/webhooks"))

    def put_webhook(self, name: str, request: WebhookRequest) -> Webhook:
        """Adds a webhook, or replaces the one with this name. Only this answer holds a secret that the service made."""
        # A second answer would lack the secret that the first made.
        response = self._request("PUT", _path("webhooks", name), request, repeatable=False)
        return Webhook.read(response.content)

    def remove_webhook(self, name: str) -> None:
        """Removes a webhook. What it has yet to deliver is not sent."""
        self._request("DELETE", _path("webhooks", name))

    def test_webhook(self, name: str) -> Delivery:
        """Has the service send a test event to a webhook, and gives what came of it."""
        response = self._request("POST", f"{_path('webhooks', name)}/test", repeatable=False)
        return Delivery.read(response.content)

    def deliveries(self, webhook: str | None = None, sweep: int | None = None) -> Iterator[Delivery]:
        """Yields the deliveries, newest first: all of them, or those of one webhook or sweep."""
        given = {"webhook": webhook, "sweep": sweep}
        return self._items(Delivery, "/deliveries", {name: value for name, value in given.items() if value})


def _path(collection: str, name: str) -> str:
    try:
        return f"/{collection}/{TypeAdapter(Name).validate_python(name)}"
    except ValidationError as error:
        raise InputError(f"{name!r} is no name: use up to 60 letters, digits, dots, dashes and underscores") from error

"""Limits a caller's rate of requests. Each API process counts for itself."""

BURST_S = 10.0
# Beyond this many callers, those who owe nothing are forgotten.
MAX_REMEMBERED = 10_000


class Rates:
    """Allows each caller `per_s` requests a second, and a burst of `BURST_S` seconds' worth. 0 means no limit."""

    def __init__(self, per_s: float) -> None:
        self.per_s = per_s
        self._paid_until: dict[str, float] = {}

    def wait_s(self, caller: str, now: float) -> float:
        """Gives how long the caller must wait, or 0 if the request may go ahead. Only then is the request counted."""
        if not self.per_s:
            return 0.0
        paid_until = max(now, self._paid_until.get(caller, now)) + 1 / self.per_s
        if (excess_s := paid_until - now - max(BURST_S, 1 / self.per_s)) > 1e-6:
            return excess_s
        if len(self._paid_until) > MAX_REMEMBERED:
            self._paid_until = {each: until for each, until in self._paid_until.items() if until > now}
        self._paid_until[caller] = paid_until
        return 0.0

"""Limits a caller's rate of requests, and an address's rate of wrong tokens. Each API process counts for itself."""

from hexrig_service.access.tokens import hashed

BURST_S = 10.0
WRONG_TOKENS_PER_S = 2.0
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

    def give_back(self, caller: str) -> None:
        """Takes back the count of one request."""
        if caller in self._paid_until:
            self._paid_until[caller] -= 1 / self.per_s


class Guesses:
    """Limits how fast an address may try tokens, once it has tried many wrong ones.

    A token that has been tried from that address before, right or wrong, is no guess. So neither a worker with a stale
    token nor a guesser holds up those who are already at work behind the same address.
    """

    def __init__(self) -> None:
        self._wrong = Rates(WRONG_TOKENS_PER_S)
        self._tried: dict[tuple[str, str], None] = {}

    def wait_s(self, address: str, secret: str, now: float) -> float:
        """Gives how long an address must wait before a token is even looked at, or 0. A new one counts as wrong."""
        return 0.0 if (address, hashed(secret)) in self._tried else self._wrong.wait_s(address, now)

    def note(self, address: str, secret: str, is_right: bool) -> None:
        """Remembers a token that was looked at. A right one is not counted after all."""
        key = (address, hashed(secret))
        if is_right and key not in self._tried:
            self._wrong.give_back(address)
        self._tried.pop(key, None)
        self._tried[key] = None
        if len(self._tried) > MAX_REMEMBERED:
            del self._tried[next(iter(self._tried))]

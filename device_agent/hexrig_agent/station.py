"""A station works one phone, in a thread of its own: lock, survey, claim, run, report.

Taking the lock before every claim is also the phone's health probe, since adb goes on listing a frozen phone
as online. A phone with a problem claims nothing.
"""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from hexrig import __version__
from hexrig.abilities import all_abilities
from hexrig.errors import HexrigError, LabError, LeaseLostError, ServiceAwayError
from hexrig.runtime.work_client import HeldLease, WorkClient, holding
from hexrig.work import Claim, ExecuteBatch, Execution, Phone, StepReport
from hexrig_agent import identity, scripts, spool
from hexrig_agent.adb import Hold, Link, PhoneError
from hexrig_agent.attempt import Attempt
from hexrig_agent.downloads import fetch_order
from hexrig_agent.fitness import Fitness
from hexrig_agent.recovery import Recovery
from hexrig_agent.toolchains import Toolchains

IDLE_POLL_INTERVAL_S = 1.0
# A survey starts a dozen processes, which would keep an idle phone warm.
IDLE_TURNS_A_SURVEY = 5

T = TypeVar("T")

log = logging.getLogger(__name__)


def survey(link: Link) -> Phone:
    """Reads a phone's identity and vitals, in one shell call."""
    output = link.shell("reading the phone's properties", identity.SURVEY_SCRIPT).decode(errors="replace")
    return identity.identify(link.serial, identity.parse_survey(output), identity.parse_vitals(output))


@dataclass(frozen=True)
class Rack:
    """What an agent's stations share."""

    client: WorkClient
    name: str
    cache: Path
    spool: spool.Spool
    recovery: Recovery
    fitness: Fitness
    stop: threading.Event


class Station(threading.Thread):
    """The thread that claims and runs the work of one phone."""

    def __init__(self, rack: Rack, link: Link, state: str) -> None:
        super().__init__(name=f"phone-{link.serial}", daemon=True)
        self.state: str | None = state
        """As adb lists the phone. The agent keeps it current; None ends the station."""
        self.phone: Phone | None = None
        """The latest survey's result."""
        self._rack = rack
        self._link = link
        self._idle_turns = 0
        self._toolchains = Toolchains(rack.fitness.min_free_bytes)

    def run(self) -> None:
        """Takes turns until adb no longer lists the phone, or the agent stops. An error ends only its turn."""
        while (state := self.state) is not None and not self._rack.stop.is_set():
            busy = False
            try:
                busy = self._take_turn(state)
            except HexrigError as error:
                # The agent's announcements meet the same trouble, and tell of it once.
                log.debug("%s: could not claim: %s", self._link.serial, error)
            except Exception:
                log.exception("%s: unexpected error", self._link.serial)
            self._idle_turns = 0 if busy else self._idle_turns + 1
            if not busy:
                self._rack.stop.wait(IDLE_POLL_INTERVAL_S)

    def _take_turn(self, state: str) -> bool:
        """Locks the phone, surveys it if that is due, and works on one lease. Tells whether there was work."""
        if state != identity.ONLINE:
            self._note_trouble(identity.state_problem(state), is_curable=state == identity.OFFLINE)
            return False
        try:
            with self._link.hold() as hold:
                # Another agent may be timing a program, which a survey would disturb.
                if (hold and self._idle_turns % IDLE_TURNS_A_SURVEY == 0) or self.phone is None or self.phone.problem:
                    self.phone = self._examine(is_ours=hold is not None)
                self._rack.recovery.answered(self._link.serial)
                return hold is not None and self.phone.problem is None and self._serve(self.phone, hold)
        except PhoneError as error:
            self._note_trouble(f"it does not answer ({error}): plug it in again, or reboot it", is_curable=True)
            return False

    def _examine(self, is_ours: bool) -> Phone:
        phone = survey(self._link)
        if is_ours and self._rack.fitness.is_full(phone.vitals):
            self._link.shell("removing what earlier cells left", scripts.CLEAR_CELLS)
            self._toolchains.evict(self._link)
            phone = survey(self._link)
        return self._rack.fitness.assess(phone, was_resting=self.phone is not None and self.phone.needs_rest)

    def _note_trouble(self, problem: str, is_curable: bool) -> None:
        self._toolchains.doubt()
        self.phone = Phone(serial=self._link.serial, problem=problem)
        if is_curable:
            self._rack.recovery.failed(self._link.serial)

    def _serve(self, phone: Phone, hold: Hold) -> bool:
        rack = self._rack
        claim = Claim(holder=rack.name, phone=phone, version=__version__, abilities=all_abilities())
        lease = None if rack.stop.is_set() else rack.client.claim(claim)
        if lease is None:
            return False
        with holding(rack.client, lease) as held:
            batch = lease.batch
            if not isinstance(batch, ExecuteBatch):
                raise LabError(f"a phone cannot take a batch of the kind {batch.kind!r}")
            if batch.remedy:
                rack.recovery.apply(self._link, batch.remedy)
                return False
            # After a failure the phone must be checked. What is left goes back to the queue with its attempts unused.
            for execution in batch.executions:
                if rack.stop.is_set() or not hold.is_kept() or not self._attempt(held, phone, batch, execution):
                    break
            return True
        return False

    def _attempt(self, held: HeldLease, phone: Phone, batch: ExecuteBatch, execution: Execution) -> bool:
        rack = self._rack
        with rack.spool.scratch() as scratch:
            order = self._patiently(partial(fetch_order, rack.client, batch, execution, rack.cache, scratch))
            attempt = Attempt(self._link.until(held.lost), phone, self._toolchains, order, scratch)
            observation = attempt.run()
            step = StepReport(cell=execution.cell, observation=observation)
            result = rack.spool.keep(scratch, held.lease, step, attempt.artifacts)
        self._patiently(partial(spool.send, rack.client, result))
        failure = observation.failure
        log.info("%s: %s: %s", phone.serial, execution.case, failure.message if failure else "ran")
        return failure is None or observation.beyond_runner

    def _patiently(self, call: Callable[[], T]) -> T:
        """Repeats a call for as long as the service is away. The service renews its leases when it is back."""
        while True:
            try:
                return call()
            except ServiceAwayError as error:
                if self._rack.stop.wait(IDLE_POLL_INTERVAL_S):
                    raise LeaseLostError(f"the agent is stopping, and {error}") from error

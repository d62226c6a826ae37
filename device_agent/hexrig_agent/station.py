"""A station works one phone, in a thread of its own: survey, claim, run, report.

The survey before every claim is also the phone's health probe, since adb goes on listing a frozen phone
as online. A phone with a problem claims nothing.
"""

import logging
import tempfile
import threading
from pathlib import Path

from hexrig.errors import HexrigError, LabError
from hexrig.observation import Cause
from hexrig.work import Claim, ExecuteBatch, Execution, Phone, StepReport
from hexrig.work_client import HeldLease, WorkClient, holding
from hexrig_agent import identity
from hexrig_agent.adb import Link, PhoneError
from hexrig_agent.attempt import Attempt
from hexrig_agent.downloads import fetch_order
from hexrig_agent.transfer import Toolchains

IDLE_POLL_INTERVAL_S = 1.0

log = logging.getLogger(__name__)


def survey(link: Link) -> Phone:
    output = link.shell("reading the phone's properties", identity.SURVEY_SCRIPT)
    return identity.identify(link.serial, identity.parse_survey(output.decode(errors="replace")))


class Station(threading.Thread):
    def __init__(
        self, client: WorkClient, holder: str, cache: Path, link: Link, state: str, stop: threading.Event
    ) -> None:
        super().__init__(name=f"phone-{link.serial}", daemon=True)
        self.state: str | None = state
        """As adb lists the phone. The agent keeps it current; None ends the station."""
        self.phone: Phone | None = None
        """The latest survey's result."""
        self._client = client
        self._holder = holder
        self._cache = cache
        self._link = link
        self._stopping = stop
        self._toolchains = Toolchains()

    def run(self) -> None:
        while (state := self.state) is not None and not self._stopping.is_set():
            busy = False
            try:
                self.phone = phone = self._examine(state)
                busy = phone.problem is None and self._serve(phone)
            except HexrigError as error:
                # The agent's announcements meet the same trouble, and tell of it once.
                log.debug("%s: could not claim: %s", self._link.serial, error)
            except Exception:
                log.exception("%s: unexpected error", self._link.serial)
            if not busy:
                self._stopping.wait(IDLE_POLL_INTERVAL_S)

    def _examine(self, state: str) -> Phone:
        if state != identity.ONLINE:
            problem = identity.state_problem(state)
        else:
            try:
                return survey(self._link)
            except PhoneError as error:
                problem = f"it does not answer ({error}): plug it in again, or reboot it"
        self._toolchains.doubt()
        # With its last known SoC, the service can say which phone a job is waiting for.
        return (self.phone or Phone(serial=self._link.serial)).model_copy(update={"problem": problem})

    def _serve(self, phone: Phone) -> bool:
        """Work off one lease. Return whether there was one, and the lab held up."""
        lease = None if self._stopping.is_set() else self._client.claim(Claim(holder=self._holder, phone=phone))
        if lease is None:
            return False
        with holding(self._client, lease) as held:
            batch = lease.batch
            if not isinstance(batch, ExecuteBatch):
                raise LabError(f"a phone cannot take a batch of the kind {batch.kind!r}")
            # What is left after a lab fault or a stop goes back to the queue with its attempts unused.
            return all(
                not self._stopping.is_set() and self._attempt(held, phone, batch, execution)
                for execution in batch.executions
            )
        return False

    def _attempt(self, held: HeldLease, phone: Phone, batch: ExecuteBatch, execution: Execution) -> bool:
        with tempfile.TemporaryDirectory(prefix="hexrig-agent-") as folder:
            scratch = Path(folder)
            order = fetch_order(self._client, batch, execution, self._cache, scratch)
            attempt = Attempt(self._link.until(held.lost), phone, self._toolchains, order, scratch)
            observation = attempt.run()
            held.report(attempt.artifacts, [StepReport(cell=execution.cell, observation=observation)])
        failure = observation.failure
        log.info("%s: %s: %s", phone.serial, execution.case, failure.message if failure else "ran")
        return failure is None or failure.cause is not Cause.LAB

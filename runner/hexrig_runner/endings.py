"""Describes how a runner's process ended, and turns its exit status into a failure."""

from dataclasses import dataclass

from hexrig.observation import Cause, Failure, Stage

# The shell's own statuses for a command that it could not start.
NOT_STARTED = (126, 127)
SIGNAL_STATUS_BASE = 128
KILLED_STATUS = SIGNAL_STATUS_BASE + 9
# The phone's numbers, which need not be those of the agent's host.
SIGNAL_NAMES = {
    1: "SIGHUP",
    4: "SIGILL",
    5: "SIGTRAP",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    15: "SIGTERM",
    31: "SIGSYS",
}
MAX_SIGNAL = 64


@dataclass(frozen=True)
class Ending:
    """What is known of a run once its process has ended."""

    status: int | None
    """None if the shell that waited for it was killed."""
    elapsed_s: float
    timeout_s: float
    results: bytes = b""
    """The manifest of results, if the runner left one."""

    def failure(self, runner: str) -> Failure | None:
        """Gives the failure that the exit status alone shows, or None if that is 0."""
        status = self.status
        if status == 0:
            return None
        if status in (None, KILLED_STATUS) and self.elapsed_s >= self.timeout_s:
            cause, what = Cause.TIMEOUT, f"{runner} did not finish within {self.timeout_s:g} s"
        elif status is None:
            cause, what = Cause.LAB, f"{runner} left no exit status; the phone's storage may be full"
        elif status in NOT_STARTED:
            cause, what = Cause.LAB, f"the phone could not start {runner}; is it built for Android on arm64?"
        elif 0 < (signal := status - SIGNAL_STATUS_BASE) <= MAX_SIGNAL:
            cause, what = Cause.SIGNAL, f"{runner} was killed by {SIGNAL_NAMES.get(signal, f'signal {signal}')}"
        else:
            cause, what = Cause.EXIT, f"{runner} exited with {status}"
        return Failure(stage=Stage.EXECUTE, cause=cause, message=what)

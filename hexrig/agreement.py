"""How far phones agree with the emulator, by SoC and op, as the API shows it."""

from hexrig.observation import Executor
from hexrig.record import OpenEnum, Record
from hexrig.result import Verdict


class Discord(OpenEnum):
    """The way in which a cell's results on a phone and on the emulator disagree."""

    MISSED = "missed"
    """The phone's run fails or is wrong, and the emulator's is right."""
    FALSE_ALARM = "false_alarm"
    """The emulator's run fails or is wrong, and the phone's is right."""
    OTHER_VERDICT = "other_verdict"
    UNSTEADY = "unsteady"
    """The latest verdicts are equal, but recent runs had others, as when only one of two phones fails."""


class Disagreement(Record):
    """A cell on which a phone and the emulator disagree, with the two results."""

    kind: Discord
    case: str
    recipe: str
    sdk: str
    build: str
    emulator_result: int
    emulator_verdict: Verdict
    phone_result: int
    phone_verdict: Verdict


class OpAgreement(Record):
    """The cells of one op that have run both on a phone and on the emulator. Each is a pair."""

    op: str
    pairs: int
    same_sqnr: int
    """How many pairs have SQNRs within 0.1 dB of each other."""
    disagreements: tuple[Disagreement, ...]

    def count(self, kind: Discord) -> int:
        """Counts its disagreements of one kind."""
        return sum(each.kind is kind for each in self.disagreements)


class SocAgreement(Record):
    """The pairs of one SoC, from either real or virtual phones."""

    soc: str
    executor: Executor
    summary: str
    pairs: int
    unpaired: int
    """The phones' results that have none like them from the emulator."""
    ops: tuple[OpAgreement, ...]
    """Those with the most disagreements come first."""


class Agreement(Record):
    """Where phones and the emulator disagree. An op or a SoC that is not listed has no evidence."""

    summary: str
    """It counts only real phones."""
    socs: tuple[SocAgreement, ...]
    """Real phones come first."""

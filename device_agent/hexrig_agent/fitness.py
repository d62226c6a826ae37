"""Decides from a phone's vitals whether it is cool, charged and empty enough to work. It does no I/O."""

from dataclasses import dataclass

from hexrig.runtime.settings import Settings
from hexrig.work import Phone, Vitals

MB = 1024 * 1024
# Android's THERMAL_STATUS_MODERATE, from which it throttles enough to show in a latency.
THROTTLING_STATUS = 2
# A resting phone must get this far inside its limits, or it would stop again after each batch.
COOL_DOWN_C = 3.0
RECHARGE_PERCENT = 5


@dataclass(frozen=True)
class Fitness:
    """The limits within which a phone takes work."""

    max_temperature_c: float
    min_battery_percent: int
    min_free_bytes: int

    @classmethod
    def of(cls, settings: Settings) -> "Fitness":
        """Takes the limits from the settings."""
        return cls(
            settings.phone_max_temperature_c, settings.phone_min_battery_percent, settings.phone_min_free_mb * MB
        )

    def is_full(self, vitals: Vitals) -> bool:
        """Tells whether the phone has less free storage than the limit."""
        return vitals.free_bytes is not None and vitals.free_bytes < self.min_free_bytes

    def assess(self, phone: Phone, was_resting: bool = False) -> Phone:
        """Gives the phone with its `problem` set, if its vitals are outside the limits.

        The text quotes no reading, so that it does not change with each one.
        """
        if phone.problem:
            return phone
        if self.is_full(phone.vitals):
            problem = f"its storage is full: free at least {self.min_free_bytes // MB} MB under /data"
            return phone.model_copy(update={"problem": problem})
        reason = self._reason_to_rest(phone.vitals, was_resting)
        return phone.model_copy(update={"problem": reason, "needs_rest": True}) if reason else phone

    def _reason_to_rest(self, vitals: Vitals, was_resting: bool) -> str | None:
        cool_c, charged = self.max_temperature_c - COOL_DOWN_C, self.min_battery_percent + RECHARGE_PERCENT
        if (vitals.temperature_c or 0) > (cool_c if was_resting else self.max_temperature_c):
            return f"it is hot, and works again at {cool_c:g} °C"
        if (vitals.thermal_status or 0) >= THROTTLING_STATUS:
            return "it is hot, and works again when Android stops throttling it"
        level = vitals.battery_percent
        if level is not None and level < (charged if was_resting else self.min_battery_percent):
            return f"its battery is low, and it works again at {charged}%"
        return None

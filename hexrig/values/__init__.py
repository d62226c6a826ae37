"""The values that people name, and how each is spelled: SoCs, SDK versions, cron expressions and counts."""

"""Which settings docker-compose.yml takes from `.env`."""

from pathlib import Path

import yaml

from hexrig.runtime.settings import Settings

FILE = Path(__file__).parents[2] / "docker-compose.yml"
# They tie the parts and their volumes together.
FIXED = {"home", "cache", "url", "database_url", "broker_url", "alive_file"}


def test_every_setting_can_be_given_in_the_env_file_and_reaches_the_part_that_reads_it():
    passed = {
        part: {name for name, value in service.get("environment", {}).items() if value.startswith(f"${{{name}:")}
        for part, service in yaml.safe_load(FILE.read_text())["services"].items()
    }
    settings = {f"HEXRIG_{name.upper()}" for name in Settings.model_fields.keys() - FIXED}
    assert settings - set().union(*passed.values()) == set()
    assert "HEXRIG_SANDBOX" in passed["worker"]
    assert {name for name in settings if name.startswith("HEXRIG_PHONE_")} < passed["agent"]

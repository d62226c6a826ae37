"""Settings, read from HEXRIG_* environment variables."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from hexrig.errors import InputError

Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


def _user_folder(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / fallback) / "hexrig"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HEXRIG_", env_ignore_empty=True, frozen=True)

    home: Folder = Field(default_factory=lambda: _user_folder("XDG_DATA_HOME", ".local/share"))
    cache: Folder = Field(default_factory=lambda: _user_folder("XDG_CACHE_HOME", ".cache"))
    url: str | None = None
    token: str | None = Field(None, repr=False)

    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    public_url: str | None = None
    public_reading: bool = False
    default_build: str | None = None
    lease_period_s: float = Field(30.0, gt=0)
    unserved_timeout_s: float = Field(600.0, ge=0)
    queue_timeout_s: float = Field(86_400.0, gt=0)
    step_timeout_s: float = Field(600.0, gt=0)
    step_memory_mb: int = Field(8192, gt=0)
    slots: int | None = Field(None, ge=1)

    adb_patience_s: float = Field(20.0, gt=0)
    phone_max_temperature_c: float = Field(42.0, gt=0)
    phone_min_battery_percent: int = Field(20, ge=0, le=90)
    phone_min_free_mb: int = Field(500, ge=0)


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(first["msg"], f"HEXRIG_{str(first['loc'][0]).upper()}") from error

"""Settings, read from HEXRIG_* environment variables."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from hexrig.errors import InputError
from hexrig.record import folded
from hexrig.values.durations import DAY_S

Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


def _user_folder(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / fallback) / "hexrig"


def _path_list(value: Any) -> Any:
    return [part for part in value.strip().split(os.pathsep) if part] if isinstance(value, str) else value


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _bucket_url(text: str) -> str:
    if not re.fullmatch(r"s3://[\w.-]+(/.*)?", text):
        raise ValueError("it must be s3://BUCKET or s3://BUCKET/PREFIX")
    return text


def _http_url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]\S*", text):
        raise ValueError("it must be an address that starts with http:// or https://")
    return text


class Settings(BaseSettings):
    """The settings of every part of hexrig. docs/operating.md describes them."""

    model_config = SettingsConfigDict(
        env_prefix="HEXRIG_", env_ignore_empty=True, frozen=True, str_strip_whitespace=True
    )

    home: Folder = Field(default_factory=lambda: _user_folder("XDG_DATA_HOME", ".local/share"))
    cache: Folder = Field(default_factory=lambda: _user_folder("XDG_CACHE_HOME", ".cache"))
    url: str | None = None
    token: str | None = Field(None, repr=False)

    worker_token: str | None = Field(None, repr=False)
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    public_url: str | None = None
    public_reading: bool = False
    default_build: str | None = None
    requests_per_s: float = Field(100.0, ge=0, allow_inf_nan=False)
    keep_artifacts_days: int = Field(30, ge=0, le=10**6)
    min_free_mb: int = Field(256, ge=0)

    s3_url: Annotated[str, AfterValidator(_bucket_url)] | None = None
    s3_endpoint: Annotated[str, AfterValidator(_http_url)] | None = None
    s3_region: str | None = None
    s3_access_key: str | None = Field(None, repr=False)
    s3_secret_key: str | None = Field(None, repr=False)
    s3_direct: bool = True

    log_format: Annotated[Literal["text", "json"], BeforeValidator(folded)] = "text"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(folded)] = "warning"
    alive_file: Folder | None = None
    lease_period_s: float = Field(30.0, gt=0)
    unserved_timeout_s: float = Field(600.0, ge=0)
    queue_timeout_s: float = Field(float(DAY_S), gt=0)
    step_timeout_s: float = Field(600.0, gt=0)
    step_memory_mb: int = Field(8192, gt=0)
    slots: int | None = Field(None, ge=1)
    worker_memory_mb: int | None = Field(None, gt=0)

    sandbox: Annotated[Literal["required", "preferred", "off"], BeforeValidator(folded)] = "required"
    readable: Annotated[tuple[Folder, ...], NoDecode, BeforeValidator(_path_list)] = ()
    batch_processes: int = Field(1024, ge=16)
    batch_output_mb: int = Field(16_384, gt=0)

    adb_patience_s: float = Field(20.0, gt=0)
    phone_max_temperature_c: float = Field(42.0, gt=0)
    phone_min_battery_percent: int = Field(20, ge=0, le=90)
    phone_min_free_mb: int = Field(500, ge=0)
    phone_reset_command: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_words)] = ()

    def note_alive(self) -> None:
        """Touches `alive_file` after a round of work, for the health check of a part that serves no HTTP."""
        if self.alive_file:
            with suppress(OSError):
                self.alive_file.touch()


def load_settings(**overrides: Any) -> Settings:
    """Reads the settings from the environment. An error names the variable that is wrong."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(first["msg"], f"HEXRIG_{str(first['loc'][0]).upper()}") from error

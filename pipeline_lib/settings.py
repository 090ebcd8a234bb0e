"""Settings that come from `RESIGHT_*` variables and have no flag."""

from pathlib import Path

from pydantic import NonNegativeFloat, PositiveFloat, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from resight.pipeline_lib.errors import UserError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RESIGHT_", env_ignore_empty=True, frozen=True)

    weights: Path | None = None  # a folder of weights files, for machines that cannot reach the hub
    cache_gb: NonNegativeFloat | None = None  # memory in which an open index keeps shards; None is a third of all
    decode_seconds: PositiveFloat = 120  # processor time that one file may take to decode
    commit_seconds: NonNegativeFloat = 120  # how often a long ingest commits


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(f"RESIGHT_{str(fault['loc'][0]).upper()} is not valid: {fault['msg'].lower()}.") from None

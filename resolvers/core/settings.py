"""What every block of the settings file shares: strict keys, secrets, paths and durations."""

import difflib
import os
from pathlib import Path
from typing import Annotated, Any, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from resolvers.core.duration import SECOND, parse_duration
from resolvers.core.text_files import read_text


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / os.path.expanduser(path)  # Path's own raises for a user with no home.


def _to_seconds(value: object) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = parse_duration(str(value).strip(), days=True) / SECOND
    if not 0 <= seconds < float("inf"):
        raise ValueError(f"{value!r} is not a duration of zero or more, such as 5s or 10m")
    return seconds


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should be a URL such as http://host:8000")
    return url.rstrip("/")


def _check_name(name: str) -> str:
    if not name or ":" in name or "/" in name:
        raise ValueError(f"{name!r} becomes part of ids, so it needs text with no colon or slash")
    return name


# Relative to the settings file, whose folder the loader passes as validation context.
LocalPath = Annotated[Path, AfterValidator(_resolve_path)]
Seconds = Annotated[float, BeforeValidator(_to_seconds)]
HttpUrl = Annotated[str, AfterValidator(_check_url)]
ScopeName = Annotated[str, AfterValidator(_check_name)]


class SettingsBlock(BaseModel):
    """Refuses unknown keys, and reads any `SecretStr` field from `<name>_file` instead."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        secret_files = {
            f"{name}_file": name
            for name, field in cls.model_fields.items()
            if SecretStr in (field.annotation, *get_args(field.annotation))
        }
        known = [*cls.model_fields, *secret_files]
        values = {}
        for key, value in given.items():
            if key not in known:
                raise ValueError(_unknown_key(str(key), known))
            if value is None:  # `redis:` with nothing under it reads as not given
                continue
            if (secret := secret_files.get(key)) is None:
                values[key] = value
            elif given.get(secret) is not None:
                raise ValueError(f"give {secret} or {key}, not both")
            else:
                values[secret] = read_text(_resolve_path(Path(str(value)), info)).strip()
        return values


def _unknown_key(key: str, known: list[str]) -> str:
    nearest = difflib.get_close_matches(key.lower(), known, n=1)
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"the keys are {', '.join(known)}"
    return f"unknown key {key!r}; {advice}"

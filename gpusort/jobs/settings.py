"""How the service is run. Each field is a flag, and a GPUSORT_ environment variable."""

import json
import os
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ByteSize, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from gpusort.errors import OptionError
from gpusort.jobs.allowed import AllowedPlaces
from gpusort.jobs.api_keys import ApiKey, check_distinct, check_secret, read_keys_file
from gpusort.jobs.data_dir import OWN_NAMES
from gpusort.jobs.flags import DeviceFlags, flag_for
from gpusort.jobs.logs import LogFormat
from gpusort.limits import Limits
from gpusort.storage.place import Place

ENV_PREFIX = "GPUSORT_"


def _seconds(text: object) -> float:
    units = {"ms": 1e-3, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86_400}
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(ms|s|m|h|d|)", str(text).strip(), re.ASCII)
    if not match:
        raise ValueError("write a duration such as 30s, 15m, 24h or 7d")
    return float(match[1]) * units[match[2]]


_Duration = Annotated[float, BeforeValidator(_seconds), Field(ge=1e-3, le=100 * 366 * 86_400)]


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")] if text else []


def _prefixes(given: object) -> object:
    """Flags come as a list. The variable is A,B or, for names that hold commas, JSON."""
    if not isinstance(given, str):
        return given
    return json.loads(given) if given.startswith("[") else _listed(given)


def _url(given: str | Path) -> str:
    if not given:
        raise ValueError("it is empty; name a path or an s3:// URL")
    return Place.of(os.path.expanduser(given)).url  # noqa: PTH111, for Path would spoil a URL


_Url = Annotated[str, BeforeValidator(_url)]


def _default_data_dir() -> str:
    return _url(Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "gpusort")


class _Settings(BaseSettings, DeviceFlags):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True)

    data_dir: _Url = Field(
        default_factory=_default_data_dir,
        description="The folder or s3:// prefix for uploads and results. "
        "Default: ~/.local/share/gpusort.",
    )
    allow_path: Annotated[list[_Url], NoDecode, BeforeValidator(_prefixes)] = Field(
        default=[],
        description="A folder or s3:// prefix under which jobs may name a source or a destination. "
        "It may be repeated.",
    )
    keys_file: Path | None = Field(
        default=None,
        description="A TOML file of API keys, each with a name and, if you like, its own "
        "allow_path and max_stored. A worker reads only the paths.",
    )
    spill_dir: Path | None = Field(
        default=None,
        description="A local folder for what does not fit in memory. Default: in the data dir.",
    )
    memory_limit: ByteSize | None = Field(
        default=None,
        description="The host memory for a worker's sort, such as 8GiB. "
        "Default: its share of 60% of what is free.",
    )
    gpu_memory_limit: ByteSize | None = Field(
        default=None, description="The memory for a sort on each device. Default: all that is free."
    )
    job_timeout: _Duration = Field(
        default=3600, description="How long a job may run, such as 30m. Default: 1h."
    )
    log_format: LogFormat = Field(
        default="text", description="text, or json for one object on each line."
    )

    @property
    def spill_folder(self) -> Path:
        root = Place(self.data_dir)
        default = (root.path if root.is_local else Path(_default_data_dir())) / "spill"
        return (self.spill_dir or default).expanduser().absolute()

    @cached_property
    def named_keys(self) -> list[ApiKey]:
        """Those of the keys file. Raises OptionError."""
        return read_keys_file(self.keys_file.expanduser()) if self.keys_file else []

    @property
    def paths_of_keys(self) -> list[str]:
        return [path for key in self.named_keys for path in key.allow_path]

    def allowed_places(self) -> AllowedPlaces:
        """What any key at all may name."""
        private = [Place(self.data_dir) / name for name in OWN_NAMES]
        private.append(Place.of(self.spill_folder / "uploads"))
        if self.keys_file:
            private.append(Place.of(self.keys_file.expanduser()))
        return AllowedPlaces([*self.allow_path, *self.paths_of_keys], private)

    def limits(self, workers: int = 1) -> Limits:
        """Raises OptionError."""
        try:
            self.spill_folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise OptionError(
                f"Cannot spill to {self.spill_folder}: {error.strerror}. "
                "Choose another --spill-dir."
            ) from None
        limits = Limits.parse(self.memory_limit, self.gpu_memory_limit, self.spill_folder)
        return replace(limits, sharers=workers)

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Flags win over the environment. Raises OptionError."""
        try:
            settings = cls(**flags)
        except ValidationError as error:
            fault = error.errors()[0]
            field = str(fault["loc"][0])
            setting = f"{flag_for(field)} (or {ENV_PREFIX}{field.upper()})"
            if fault["type"] == "missing":
                raise OptionError(f"{setting} is required.") from None
            raise OptionError(
                f"Bad {setting}: {fault['msg'].removeprefix('Value error, ')}."
            ) from None
        check_distinct(settings.named_keys)  # now, before anything is started
        return settings


class WorkerSettings(_Settings):
    redis_url: str = Field(description="The API's Redis, such as redis://host:6379/0.")

    def as_environment(self) -> dict[str, str]:
        return {
            ENV_PREFIX + field.upper(): value if isinstance(value, str) else json.dumps(value)
            for field, value in self.model_dump(mode="json", exclude_none=True).items()
        }


class ServeSettings(_Settings):
    http_host: str = Field(default="127.0.0.1", description="The address to listen on.")
    http_port: int = Field(default=8000, ge=1, le=65535, description="The port to listen on.")
    workers: int = Field(
        default=1, ge=0, description="Workers to divide the devices among. 0 runs the API alone."
    )
    redis_url: str | None = Field(
        default=None, description="The Redis to use. Default: an embedded one, in the data dir."
    )
    allow_anonymous: bool = Field(
        default=False, description="Listen beyond loopback, open to whoever can reach the port."
    )
    allow_hosts: str = Field(
        default="",
        description="Without keys: the domain names by which clients call this host, as A,B.",
    )
    api_keys: SecretStr | None = Field(
        default=None, description="Keys, as A,B. Requests need one, and see only its jobs."
    )
    retention: _Duration = Field(
        default=86_400,
        description="How long results and datasets are kept, such as 7d. Default: 24h.",
    )
    max_upload: ByteSize = Field(
        default=ByteSize(100 << 30), gt=0, description="The largest upload. Default: 100GiB."
    )
    max_queued: int = Field(
        default=1000, ge=1, description="The most jobs in the queue for each key."
    )

    @field_validator("api_keys")
    @classmethod
    def _check_keys(cls, keys: SecretStr | None) -> SecretStr | None:
        if keys is not None:
            for secret in _listed(keys.get_secret_value()) or [""]:
                check_secret(secret)
        return keys

    @property
    def all_keys(self) -> list[ApiKey]:
        """A key that is given in both ways has the file's name and rights."""
        listed = _listed(self.api_keys.get_secret_value()) if self.api_keys else []
        in_file = {key.key.get_secret_value() for key in self.named_keys}
        return self.named_keys + [
            ApiKey(name=f"key {number} of --api-keys", key=SecretStr(secret))
            for number, secret in enumerate(listed, 1)
            if secret not in in_file
        ]

    @property
    def host_names(self) -> list[str]:
        return _listed(self.allow_hosts)

    def for_workers(self, redis_url: str) -> WorkerSettings:
        """They get the keys' paths, and not the keys."""
        shared = self.model_dump(include=set(_Settings.model_fields))
        shared.update(keys_file=None, allow_path=[*self.allow_path, *self.paths_of_keys])
        return WorkerSettings(**shared, redis_url=redis_url)

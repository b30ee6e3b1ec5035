"""What a cluster config may say.

Options go to the back end's own class under its own names, but only those listed here. The ones left out
(preloads, worker commands, classes, script prologues) would let a config run code.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from ...errors import LdtsaError, redact
from .. import settings
from ..settings import Arguments, Settings
from .values import Address, Folder, Memory, PbsDirective, Seconds, SlurmDirective, Word, matching


class Adapt(Settings):
    """Workers follow the load, within these bounds. One is always kept, since planning needs it."""

    minimum: PositiveInt = 1
    maximum: PositiveInt

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.minimum > self.maximum:
            raise ValueError(f"minimum {self.minimum} is above maximum {self.maximum}")
        return self


class Config(Settings):
    """`wait` is how long a run may be without any worker, at its start or later."""

    kind: str
    wait: Seconds = 600


class Started(Config):
    """A cluster that we start, with a fixed number of worker processes or an adaptive one."""

    workers: PositiveInt | None = None
    adapt: Adapt | None = None

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.workers and self.adapt:
            raise ValueError("give `workers` or `adapt`, not both")
        if not (self.workers or self.adapt or self.kind == "local"):
            raise ValueError("give `workers: N`, or `adapt:` with a `maximum`")
        return self

    @property
    def first_size(self) -> int | None:
        """The number of workers to ask for at the start."""
        return self.adapt.minimum if self.adapt else self.workers


class LocalOptions(Settings):
    threads_per_worker: PositiveInt = 1
    memory_limit: Memory | None = None
    local_directory: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    dashboard_address: Annotated[str, matching(r"127\.0\.0\.1:\d+", "127.0.0.1:PORT")] | None = None


class Local(Started):
    options: LocalOptions = LocalOptions()


class Tls(Settings):
    """PEM files. The key may be in the certificate's file."""

    ca_file: Path
    cert: Path
    key: Path | None = None


class SchedulerOptions(Settings):
    address: Address | None = None
    scheduler_file: Path | None = None
    tls: Tls | None = None
    timeout: Seconds = 15

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.address is None) == (self.scheduler_file is None):
            raise ValueError("give either `address` or `scheduler_file`")
        return self


class Scheduler(Config):
    wait: Seconds = 120
    options: SchedulerOptions


class JobSchedulerOptions(Settings):
    host: Word | None = None
    port: PositiveInt | None = None
    interface: Word | None = None
    contact_address: Address | None = None
    dashboard_address: Annotated[str, matching(r"[\w.-]*:\d+", "HOST:PORT")] | None = None


class JobOptions(Settings):
    cores: PositiveInt
    memory: Memory
    processes: PositiveInt | None = None
    queue: Word | None = None
    account: Word | None = None
    walltime: Annotated[str, matching(r"(\d+-)?\d+(:\d+){0,2}", "HH:MM:SS")] | None = None
    job_name: Word = "ldtsa"
    interface: Word | None = None
    death_timeout: PositiveInt | None = None
    local_directory: Folder | None = None
    log_directory: Folder | None = None
    job_directives_skip: list[str] | None = None
    scheduler_options: JobSchedulerOptions = JobSchedulerOptions()
    # Without TLS, anyone who can reach the scheduler's port can run code as the user.
    security: bool = True
    shared_temp_directory: Folder = "~"

    @model_validator(mode="after")
    def _a_core_each(self) -> Self:
        if self.processes and self.processes > self.cores:
            raise ValueError(f"{self.processes} processes need more than {self.cores} cores")
        return self

    @property
    def workers_per_job(self) -> int:
        return self.processes or self.cores


class SlurmOptions(JobOptions):
    job_cpu: PositiveInt | None = None
    job_mem: Word | None = None
    job_extra_directives: list[SlurmDirective] | None = None


class PbsOptions(JobOptions):
    resource_spec: Word | None = None
    job_extra_directives: list[PbsDirective] | None = None


class Slurm(Started):
    wait: Seconds = 3600
    options: SlurmOptions


class Pbs(Started):
    wait: Seconds = 3600
    options: PbsOptions


class GatewayOptions(Settings):
    address: Annotated[str, matching(r"https?://\S+", "an http:// or https:// URL")] | None = None
    proxy_address: int | str | None = Field(default=None, union_mode="left_to_right")  # a port or address
    public_address: str | None = None
    # The library would import any other name.
    auth: Literal["basic", "jupyterhub", "kerberos"] | None = None
    username: str | None = None
    password: SecretStr | None = None
    cluster_options: Arguments[JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _password_is_basic(self) -> Self:
        if (self.username or self.password) and self.auth not in (None, "basic"):
            raise ValueError("`username` and `password` go with `auth: basic`")
        return self


class Gateway(Started):
    options: GatewayOptions = GatewayOptions()


class Resources(Settings):
    """For each pod, both asked for and not to be exceeded."""

    cpu: PositiveInt = 1
    memory: Annotated[str, matching(r"\d+(\.\d+)?[MGT]i?", "a Kubernetes size, such as 4Gi")] = "4Gi"


class KubernetesOptions(Settings):
    image: Word
    name: Annotated[str, matching(r"[a-z]([a-z\d-]{0,28}[a-z\d])?", "up to 30 of a-z, 0-9 and -")] = "ldtsa"
    namespace: Word | None = None
    resources: Resources = Resources()
    env: dict[str, str] = Field(default_factory=dict)
    env_from_secrets: list[Word] = Field(default_factory=list)
    image_pull_secrets: list[Word] = Field(default_factory=list)
    service_account: Word | None = None
    node_selector: dict[str, str] = Field(default_factory=dict)
    idle_timeout: PositiveInt = 1800
    port_forward_cluster_ip: bool | None = None

    @field_validator("env")
    @classmethod
    def _no_code(cls, env: dict[str, str]) -> dict[str, str]:
        for name in env:
            if re.match(r"(?i)DASK_|PYTHON|LD_|BASH_ENV$|PATH$", name):
                raise ValueError(f"{name} could make a pod run other code. Set it in the image")
        return env


class Kubernetes(Started):
    options: KubernetesOptions


KINDS: dict[str, type[Config]] = {
    "local": Local,
    "scheduler": Scheduler,
    "slurm": Slurm,
    "pbs": Pbs,
    "gateway": Gateway,
    "kubernetes": Kubernetes,
}


def read(spec: str | None) -> Config:
    """The cluster that `--cluster` names: "local", a config, an address or a scheduler file.

    >>> read("tcp://127.0.0.1:8786").kind
    'scheduler'
    """
    if spec is None or (spec == "local" and not Path(spec).is_file()):
        return Local(kind="local")
    path = Path(spec).expanduser()
    if "://" in spec or (re.search(r":\d+$", spec) and not path.exists()):
        return _scheduler_at(spec, {})
    if not path.is_file():
        raise FileNotFoundError(f"No cluster config or scheduler file at {redact(spec)}.")
    if path.suffix.lower() == ".json":
        return _scheduler_at(_address_in(path), {})
    given = settings.read(path)
    if "kind" not in given:
        raise LdtsaError(f"{path}: a cluster config needs a `kind`: one of {', '.join(KINDS)}.")
    wanted = settings.validate_one_of(given, "kind", KINDS, path)
    return _located(wanted, path.parent) if isinstance(wanted, Scheduler) else wanted


def _scheduler_at(address: str, options: dict[str, Any], **others: Any) -> Scheduler:
    try:
        return Scheduler(kind="scheduler", options=SchedulerOptions(address=address, **options), **others)
    except ValueError:
        raise LdtsaError(
            f"{redact(address)} is not a scheduler's address. Expected tcp://HOST:PORT or tls://HOST:PORT; "
            "a Dask Gateway needs a config with `kind: gateway`."
        ) from None


def _located(wanted: Scheduler, folder: Path) -> Scheduler:
    """With its address, and with its files counted from the config's folder."""

    def find(path: Path, key: str) -> Path:
        if "PRIVATE KEY" in str(path) or "\n" in str(path):
            raise LdtsaError(f"`{key}` must be the name of a file, not its content.")
        path = folder / path.expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"The cluster config's `{key}` is {path}, which does not exist.")
        return path

    given = wanted.options
    tls = None
    if given.tls:
        tls = Tls(**{key: find(path, key) for key, path in given.tls if path})
    address = given.address
    if given.scheduler_file:
        address = _address_in(find(given.scheduler_file, "scheduler_file"))
    return _scheduler_at(str(address), {"tls": tls, "timeout": given.timeout}, wait=wanted.wait)


def _address_in(scheduler_file: Path) -> str:
    text = settings.read_bytes(scheduler_file)
    try:
        return json.loads(text)["address"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise LdtsaError(
            f"{scheduler_file} holds no address. Expected the JSON of `dask scheduler --scheduler-file`."
        ) from None

"""What a cluster config may say.

Options go to the back end's own class under its own names, but only those listed here. The ones left out
(preloads, worker commands, classes, script prologues) would let a config run code.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from dask.utils import parse_bytes, parse_timedelta
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from ...errors import LdtsaError, redact
from ..settings import Arguments, Settings, load, require_known


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


def _seconds(given: object) -> float:
    try:
        return parse_timedelta(str(given))
    except (ValueError, KeyError, IndexError):
        raise ValueError("expected seconds, or a time such as `30 minutes`") from None


def _memory(given: str) -> str:
    # A bare number would be taken as bytes.
    if not re.fullmatch(r"(?i)\d+(\.\d+)? ?[MGT]i?B?", given) or not parse_bytes(given):
        raise ValueError("expected a size with its unit, such as 16GiB")
    return given


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
Memory = Annotated[str, AfterValidator(_memory)]
# These are pasted unquoted into a shell script.
Word = Annotated[str, _matching(r"\w[\w.,:=+@/-]*", "one word of letters, digits and . , : = + @ / -")]
Folder = Annotated[
    str, _matching(r"(?!-)([\w.~/+@-]|\$\w+|\$\{\w+\})+", "a path without spaces or shell syntax but $NAME")
]
Address = Annotated[
    str, _matching(r"((tcp|tls)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d+/?", "tcp://HOST:PORT or tls://HOST:PORT")
]

#: Directives that choose where and when a job runs. Others set its shell or environment.
_SLURM_DIRECTIVES = (
    "--clusters --comment --constraint --exclude --exclusive --gres --hint --licenses --mail-type "
    "--mail-user --nice --no-requeue --nodelist --qos --requeue --reservation --time-min --tmp"
)
_PBS_DIRECTIVES = "-j -l -M -m -P -p -r"


def _directive(known: str) -> AfterValidator:
    def check(line: str) -> str:
        found = re.fullmatch(r"(--[\w-]+|-\w)([= ](?!-)[\w.,:=+@/&|*\[\]-]+)?", line)
        if not found:
            raise ValueError("expected one directive with its value, such as --qos=long or -l place=pack")
        require_known([found[1]], known.split(), "directive")
        return line

    return AfterValidator(check)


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


class LocalOptions(Settings):
    threads_per_worker: PositiveInt = 1
    memory_limit: Memory | None = None
    local_directory: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    dashboard_address: Annotated[str, _matching(r"127\.0\.0\.1:\d+", "127.0.0.1:PORT")] | None = None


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
    dashboard_address: Annotated[str, _matching(r"[\w.-]*:\d+", "HOST:PORT")] = "127.0.0.1:0"


class JobOptions(Settings):
    cores: PositiveInt
    memory: Memory
    processes: PositiveInt | None = None
    queue: Word | None = None
    account: Word | None = None
    walltime: Annotated[str, _matching(r"(\d+-)?\d+(:\d+){0,2}", "HH:MM:SS")] | None = None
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


class SlurmOptions(JobOptions):
    job_cpu: PositiveInt | None = None
    job_mem: Word | None = None
    job_extra_directives: list[Annotated[str, _directive(_SLURM_DIRECTIVES)]] | None = None


class PbsOptions(JobOptions):
    resource_spec: Word | None = None
    job_extra_directives: list[Annotated[str, _directive(_PBS_DIRECTIVES)]] | None = None


class Slurm(Started):
    wait: Seconds = 3600
    options: SlurmOptions


class Pbs(Started):
    wait: Seconds = 3600
    options: PbsOptions


class GatewayOptions(Settings):
    address: Annotated[str, _matching(r"https?://\S+", "an http:// or https:// URL")] | None = None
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
    memory: Annotated[str, _matching(r"\d+(\.\d+)?[MGT]i?", "a Kubernetes size, such as 4Gi")] = "4Gi"


class KubernetesOptions(Settings):
    image: Word
    name: Annotated[str, _matching(r"[a-z]([a-z\d-]{0,28}[a-z\d])?", "up to 30 of a-z, 0-9 and -")] = "ldtsa"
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


class _Kind(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)
    kind: str

    @model_validator(mode="before")
    @classmethod
    def _known(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "kind" not in given:
            raise ValueError(f"a cluster config needs a `kind`: one of {', '.join(KINDS)}")
        require_known([str(given["kind"])], KINDS, "kind")
        return given


def read(spec: str | None) -> Config:
    """The cluster that `--cluster` names: nothing, a config, an address or a scheduler file."""
    if spec is None:
        return Local(kind="local")
    path = Path(spec).expanduser()
    if "://" in spec or (re.search(r":\d+$", spec) and not path.exists()):
        return _scheduler_at(spec, {})
    if not path.is_file():
        raise FileNotFoundError(f"No cluster config or scheduler file at {redact(spec)}.")
    if path.suffix.lower() == ".json":
        return _scheduler_at(_address_in(path), {})
    wanted = load(path, KINDS[load(path, _Kind).kind])
    return _located(wanted, path.parent) if isinstance(wanted, Scheduler) else wanted


def _scheduler_at(address: str, options: dict[str, Any], **settings: Any) -> Scheduler:
    try:
        return Scheduler(kind="scheduler", options=SchedulerOptions(address=address, **options), **settings)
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
    tls = given.tls and Tls(**{key: find(path, key) for key, path in given.tls if path})
    address = (
        _address_in(find(given.scheduler_file, "scheduler_file")) if given.scheduler_file else given.address
    )
    return _scheduler_at(str(address), {"tls": tls, "timeout": given.timeout}, wait=wanted.wait)


def _address_in(scheduler_file: Path) -> str:
    try:
        return json.loads(scheduler_file.read_bytes())["address"]
    except (ValueError, KeyError, TypeError):
        raise LdtsaError(
            f"{scheduler_file} holds no address. Expected the JSON of `dask scheduler --scheduler-file`."
        ) from None

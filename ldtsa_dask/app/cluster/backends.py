"""Turn a config into a client, through each back end's own library."""

from __future__ import annotations

import importlib.util
import ssl
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Client, Security

from ...errors import LdtsaError, redact
from ..settings import require_known
from . import config, local, queues

#: The kinds whose scheduler runs in this process.
HOSTED = ("local", "slurm", "pbs")
#: The extra that each kind needs, and the module that it brings.
_EXTRAS = {
    "slurm": ("jobqueue", "dask_jobqueue"),
    "pbs": ("jobqueue", "dask_jobqueue"),
    "gateway": ("gateway", "dask_gateway"),
    "kubernetes": ("kubernetes", "dask_kubernetes"),
}
#: dask-gateway's closed clients print a traceback if they are collected before the interpreter ends.
_GATEWAY_CLIENTS: list[object] = []


def start(wanted: config.Config, stack: ExitStack) -> Client:
    """A client of the cluster, which may have no worker yet. `stack` closes all that was started."""
    _require_library(wanted.kind)
    if isinstance(wanted, config.Scheduler):
        return stack.enter_context(_join(wanted.options))
    assert isinstance(wanted, config.Started)
    try:
        cluster = stack.enter_context(_STARTERS[wanted.kind](wanted))
        if wanted.kind in HOSTED:
            cluster.sync(_launched, cluster)
        if wanted.adapt and isinstance(wanted, config.Slurm | config.Pbs):
            queues.adapt(cluster, wanted.adapt, wanted.options.workers_per_job)
        elif wanted.adapt:
            cluster.adapt(minimum=wanted.adapt.minimum, maximum=wanted.adapt.maximum)
        return stack.enter_context(Client(cluster))
    except LdtsaError:
        raise
    except Exception as error:
        # Not chained: the libraries' own errors can hold passwords.
        raise LdtsaError(f"The {wanted.kind} cluster did not start: {_cause(error)}") from None


def _require_library(kind: str) -> None:
    if kind not in _EXTRAS:
        return
    extra, module = _EXTRAS[kind]
    if importlib.util.find_spec(module) is None:
        raise LdtsaError(
            f"A {kind} cluster needs {module.replace('_', '-')}, which is not installed. "
            f'In your copy of ldtsa-dask, run: pip install ".[{extra}]"'
        )


def _cause(error: BaseException) -> str:
    # dask-jobqueue ends a long report with what sbatch or qsub said.
    said = str(error).rpartition("stderr:\n")[2]
    return redact(" ".join(said.split()))[:400] or type(error).__name__


async def _launched(cluster: Any) -> None:
    """Raise what starting a worker or submitting a job raised. Dask only logs it."""
    await cluster
    for worker in list(cluster.workers.values()):
        await worker


def _join(options: config.SchedulerOptions) -> Client:
    address = str(options.address).rstrip("/")
    tls = options.tls
    if tls and address.startswith("tcp://"):
        raise LdtsaError(f"The config has `tls`, but {address} is not encrypted. Expected tls://HOST:PORT.")
    security = Security()
    if tls:
        address = "tls://" + address.removeprefix("tls://")
        security = Security(
            tls_ca_file=str(tls.ca_file),
            tls_client_cert=str(tls.cert),
            tls_client_key=str(tls.key) if tls.key else None,
        )
    elif address.startswith("tls://") and not security.get_tls_config_for_role("client")["ca_file"]:
        raise LdtsaError(
            f"{address} needs certificates. Name them under `tls` in a `kind: scheduler` config."
        )
    try:
        return Client(address, security=security, timeout=options.timeout)
    except ssl.SSLError as error:
        raise LdtsaError(f"The TLS files are not a PEM certificate and its key: {_cause(error)}") from None
    except Exception as error:
        cause = error.__cause__ or error
        raise LdtsaError(
            f"Cannot connect to a Dask scheduler at {address}: {_cause(cause)}. "
            "Check that it runs there, and that it uses the same protocol and certificates."
        ) from None


@contextmanager
def _gateway(wanted: config.Gateway) -> Iterator[Any]:
    from dask_gateway import BasicAuth, Gateway

    given = wanted.options
    auth: Any = given.auth
    if given.username or given.password:
        password = given.password.get_secret_value() if given.password else None
        auth = BasicAuth(given.username, password)
    with Gateway(given.address, given.proxy_address, given.public_address, auth) as gateway:
        _GATEWAY_CLIENTS.append(gateway)
        options = gateway.cluster_options()
        require_known(given.cluster_options, list(options), "option of this Gateway")
        options.update(given.cluster_options)
        # Submitted apart from connecting, so that it is stopped even if Ctrl-C comes while it starts.
        name = gateway.submit(options)
        try:
            with gateway.connect(name) as cluster:
                _GATEWAY_CLIENTS.append(cluster)
                cluster.scale(wanted.first_size)
                yield cluster
        finally:
            gateway.stop_cluster(name)


def manifest(wanted: config.Kubernetes) -> dict[str, Any]:
    """The DaskCluster resource, under a new name so that it is never taken for someone else's."""
    from dask_kubernetes.operator import make_cluster_spec

    given = wanted.options
    cpu = str(given.resources.cpu)
    memory = given.resources.memory
    resource = make_cluster_spec(
        name=f"{given.name}-{uuid.uuid4().hex[:8]}",
        image=given.image,
        n_workers=wanted.first_size,
        resources={side: {"cpu": cpu, "memory": memory} for side in ("requests", "limits")},
        env=given.env,
        worker_command=["dask", "worker", "--nthreads", cpu, "--memory-limit", f"{memory}B"],
        idle_timeout=given.idle_timeout,
    )
    # The library still names the `dask-scheduler` program, which Dask has dropped.
    resource["spec"]["scheduler"]["spec"]["containers"][0]["args"][:1] = ["dask", "scheduler"]
    for role in ("scheduler", "worker"):
        pod = resource["spec"][role]["spec"]
        pod["containers"][0]["envFrom"] = [{"secretRef": {"name": name}} for name in given.env_from_secrets]
        pod["imagePullSecrets"] = [{"name": name} for name in given.image_pull_secrets]
        pod["nodeSelector"] = dict(given.node_selector)
        if given.service_account:
            pod["serviceAccountName"] = given.service_account
    return resource


def _kubernetes(wanted: config.Kubernetes) -> Any:
    from dask_kubernetes.operator import KubeCluster

    # If this is interrupted, the library deletes the resource as the process exits.
    return KubeCluster(
        custom_cluster_spec=manifest(wanted),
        namespace=wanted.options.namespace,
        port_forward_cluster_ip=wanted.options.port_forward_cluster_ip,
        resource_timeout=round(wanted.wait),
        shutdown_on_close=True,
        quiet=True,
    )


_STARTERS: dict[str, Any] = {
    "local": local.cluster,
    "slurm": queues.cluster,
    "pbs": queues.cluster,
    "gateway": _gateway,
    "kubernetes": _kubernetes,
}

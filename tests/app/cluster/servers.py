"""Real schedulers, Slurm and Gateway, each started on loopback and ended by the test that wants it."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest
import yaml
from distributed import Security

PASSWORD = "made-up-for-tests"
DASK = [sys.executable, "-m", "dask"]
LDTSA = [sys.executable, "-m", "ldtsa_dask"]


def eventually(condition, seconds=180):
    """Wait for a condition. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def gone(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


def interruptible():
    """For `preexec_fn`: tests run in a shell's background would pass on an ignored Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def write_config(folder, **config):
    path = folder / "cluster.yaml"
    path.write_text(yaml.safe_dump(config))
    return str(path)


@contextmanager
def running(command, log, env=None):
    """A process in the log's folder, which is ended with all its children."""
    with open(log, "ab") as out:
        process = psutil.Popen(
            list(map(str, command)), stdout=out, stderr=out, cwd=log.parent, env=os.environ | (env or {})
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in (process, *process.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def certificate(folder):
    """Write a self-signed certificate and its key, and name them as a config's `tls` does."""
    made = Security.temporary()
    (folder / "cert.pem").write_text(made.tls_ca_file)
    (folder / "key.pem").write_text(made.tls_client_key)
    return {"ca_file": "cert.pem", "cert": "cert.pem", "key": "key.pem"}


TLS = ["--protocol", "tls", "--tls-ca-file", "cert.pem", "--tls-cert", "cert.pem", "--tls-key", "key.pem"]
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def scheduler(folder, *flags, env=None):
    """`dask scheduler`, once it has written folder/scheduler.json."""
    command = [*DASK, "scheduler", *_LOOPBACK, "--port", "0", "--scheduler-file", "scheduler.json", *flags]
    with running(command, folder / "scheduler.log", env) as process:
        file = folder / "scheduler.json"
        eventually(lambda: file.exists() and file.read_text().endswith("}"))
        yield process


def worker(folder, *flags, env=None):
    command = [*DASK, "worker", *_LOOPBACK, "--scheduler-file", "scheduler.json", "--nthreads", "1"]
    return running([*command, "--no-nanny", "--local-directory", folder, *flags], folder / "worker.log", env)


_SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
KillWait=2
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=stalled Nodes=ALL State=DOWN
"""


def slurm_config(folder, options=None, **config):
    """A config for `slurm()` that keeps to loopback and to a folder."""
    folders = dict.fromkeys(["log_directory", "local_directory", "shared_temp_directory"], str(folder))
    options = {"cores": 1, "memory": "2GiB", "interface": "lo", **folders, **(options or {})}
    return write_config(folder, kind="slurm", options=options, **config)


def queued():
    """The ids of Slurm's pending and running jobs."""
    return subprocess.check_output(["squeue", "-h", "-t", "PD,R", "-o", "%i"], text=True).split()


@contextmanager
def slurm():
    """A private one-node Slurm, which sbatch finds through SLURM_CONF."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    programs = {name: shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd", "sbatch")}
    if not all(programs.values()):
        pytest.skip("Slurm is not installed (Debian: slurmctld slurmd slurm-client munge)")
    if os.geteuid() != 0:
        pytest.skip("slurmd needs root to start jobs")
    with ExitStack() as stack:
        # A socket's path must be short.
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="slurm-", ignore_cleanup_errors=True)))
        folder.chmod(0o755)
        (folder / "spool").mkdir()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "slurm.conf").write_text(
            _SLURM_CONF.format(
                host=socket.gethostname().split(".")[0],
                user=getpass.getuser(),
                folder=folder,
                controller_port=free_port(),
                node_port=free_port(),
            )
        )
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(folder / "slurm.conf"))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munged = [programs["munged"], "--foreground", f"--socket={folder}/munge.socket", *files]
        stack.enter_context(running(munged, folder / "munged.log"))
        eventually((folder / "munge.socket").exists)
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(running([programs[daemon], "-D"], folder / f"{daemon}.log"))
        eventually(lambda: "idle\n" in subprocess.getoutput("sinfo -h -p main -o %t") + "\n")
        try:
            yield
        finally:
            subprocess.run(["scancel", "--me"], check=True)
            eventually(lambda: not subprocess.check_output(["squeue", "-h"]))


# Never LocalBackend, which changes the owner of folders that are not its own.
_GATEWAY_CONF = """
from dask_gateway_server.options import Float, Options

c.DaskGateway.backend_class = "dask_gateway_server.backends.local.UnsafeLocalBackend"
c.DaskGateway.address = "127.0.0.1:{private_port}"
c.Proxy.address = "127.0.0.1:{port}"
c.UnsafeLocalBackend.clusters_directory = {folder!r}
c.SimpleAuthenticator.password = {password!r}
c.Backend.cluster_options = Options(
    Float("worker_memory", default=1), handler=lambda o: {{"worker_memory": int(o.worker_memory * 2**30)}}
)
c.ClusterConfig.scheduler_cmd = {dask!r} + ["scheduler"]
c.ClusterConfig.worker_cmd = {dask!r} + ["worker", "--host", "127.0.0.1"]
c.ClusterConfig.adaptive_period = 0.5
c.UnsafeLocalBackend.cluster_start_timeout = c.UnsafeLocalBackend.worker_start_timeout = 180
"""


def _answers(url):
    with suppress(OSError), urllib.request.urlopen(url):
        return True
    return False


@contextmanager
def gateway(folder):
    """A Gateway server's address."""
    for module in ("dask_gateway_server", "sqlalchemy"):
        pytest.importorskip(module, reason="dask-gateway-server[local] is not installed")
    port, conf, log = free_port(), folder / "gateway.py", folder / "gateway.log"
    conf.write_text(
        _GATEWAY_CONF.format(
            port=port, private_port=free_port(), folder=str(folder), password=PASSWORD, dask=DASK
        )
    )
    with running([sys.executable, "-m", "dask_gateway_server", "-f", conf], log) as server:
        eventually(lambda: _answers(f"http://127.0.0.1:{port}/api/health") or gone([server]))
        assert not gone([server]), log.read_text()
        yield f"http://127.0.0.1:{port}"

"""What TLS adds to starting and closing the command's local cluster: python -m benchmarks.cluster_start"""

import subprocess
import sys
from functools import partial

from benchmarks import harness

#: A new process that starts the cluster, runs a task on each worker and ends.
PROGRAM = """
import os, sys
from ldtsa_dask.app.cluster import connect, warm_up
warm_up()
import distributed
from ldtsa_dask.app.cluster import private
if sys.argv[1] == "tcp":
    private.new_security = distributed.Security
with connect() as client:
    assert client.scheduler.address.startswith(sys.argv[1])
    client.run(os.getpid)
"""


def main(repeats=5):
    times = {}
    for protocol in ("tcp", "tls"):
        start = partial(subprocess.run, [sys.executable, "-c", PROGRAM, protocol], check=True)
        times[protocol] = harness.seconds(start, int(repeats))
    harness.header("Without TLS, s", "With it, s", "Added, s", "Aim, s")
    harness.row(times["tcp"], times["tls"], times["tls"] - times["tcp"], 0.2)


if __name__ == "__main__":
    main(*sys.argv[1:])

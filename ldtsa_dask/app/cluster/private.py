"""Keep other users of a machine out of the clusters that a command starts.

Every connection needs mutual TLS under a key that is made for the one run. Dask's HTTP servers have no
authentication, so none is started unless a config asks for the dashboard.
"""

from __future__ import annotations

import datetime
from typing import Any

import distributed


def new_security() -> distributed.Security:
    """A self-signed certificate and its key, in memory, for every role.

    `Security.temporary` does the same with an RSA key, which can take some tenths of a second to find.
    """
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ldtsa")])
    now = datetime.datetime.now(datetime.UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - datetime.timedelta(days=1),  # a compute node's clock may be behind
        not_valid_after=now + datetime.timedelta(days=365),
    ).sign(key, hashes.SHA256())

    pem = serialization.Encoding.PEM
    certificate_text = certificate.public_bytes(pem).decode()
    key_text = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()
    credentials = {"tls_ca_file": certificate_text}
    for role in ("client", "scheduler", "worker"):
        credentials[f"tls_{role}_cert"] = certificate_text
        credentials[f"tls_{role}_key"] = key_text
    return distributed.Security(require_encryption=True, **credentials)


class _WithoutHttp:
    def start_http_server(self, *args: Any, **options: Any) -> None:
        """Dask has no setting for this: without a dashboard it still serves logs and metrics."""


class Scheduler(_WithoutHttp, distributed.Scheduler):
    """A scheduler that opens no HTTP port."""


class Worker(_WithoutHttp, distributed.Worker):
    """A worker that opens no HTTP port."""


def scheduler_class(dashboard_address: str | None) -> type[distributed.Scheduler]:
    """The scheduler to start: one with an HTTP port only if the dashboard was asked for."""
    return distributed.Scheduler if dashboard_address else Scheduler

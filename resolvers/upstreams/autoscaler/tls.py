"""The files for mutual TLS. gRPC accepts any bytes, then fails every call without saying why."""

from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from resolvers.core.errors import SettingsError
from resolvers.core.text_files import read_text
from resolvers.core.tls import read_authorities
from resolvers.upstreams.autoscaler.settings import AutoscalerSettings


class Pem(NamedTuple):
    """In the order that gRPC takes them."""

    cacert: bytes
    key: bytes
    cert: bytes


def read_pem(settings: AutoscalerSettings) -> Pem | None:
    """None for plaintext. Raises SettingsError."""
    cacert, key, cert = settings.cacert, settings.key, settings.cert
    if not (cacert and key and cert):
        return None
    authorities = read_authorities(cacert, "autoscaler.cacert")
    pem = Pem(authorities.encode(), read_text(key).encode(), read_text(cert).encode())
    own = _first_certificate(cert, pem.cert)
    try:
        is_pair = load_pem_private_key(pem.key, None).public_key() == own.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise SettingsError(f"autoscaler.key: {key} holds no unencrypted PEM key") from None
    if not is_pair:
        raise SettingsError(f"autoscaler.key: {key} is not the key of {cert}")
    return pem


def _first_certificate(path: Path, data: bytes) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificates(data)[0]
    except ValueError:
        raise SettingsError(f"autoscaler.cert: {path} holds no PEM certificate") from None

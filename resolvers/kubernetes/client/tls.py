"""TLS towards an API server: whom to trust, which name to expect, and our own certificate."""

import base64
import ssl
import tempfile
from pathlib import Path
from typing import Any

from resolvers.core.errors import SettingsError
from resolvers.core.text_files import read_text
from resolvers.core.tls import load_authorities
from resolvers.kubernetes.client.kubeconfig import Server


class _NamedContext(ssl.SSLContext):
    """Holds `tls-server-name`: httpx's own way to set it is lost behind an HTTP proxy."""

    server_name: str

    def wrap_bio(
        self, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO, *_: Any, **__: Any
    ) -> ssl.SSLObject:
        return super().wrap_bio(incoming, outgoing, server_hostname=self.server_name)


def read_pem(key: str, data: str, path: str) -> str:
    """One of a kubeconfig's `<key>-data` and `<key>` pairs; empty when it gives neither."""
    if not data:
        return read_text(Path(path)) if path else ""
    try:
        return base64.b64decode("".join(data.split()), validate=True).decode()
    except ValueError:
        raise SettingsError(f"{key}-data is not base64 of PEM text") from None


def read_authority(server: Server) -> str:
    return read_pem(
        "certificate-authority", server.certificate_authority_data, server.certificate_authority
    )


def tls_context(server: Server, authority: str, certificate_and_key: str) -> ssl.SSLContext:
    context = _new_context(server.tls_server_name)
    # Like kubectl, accept an intermediate as the authority.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if server.insecure_skip_tls_verify:
        if authority:
            raise SettingsError("give certificate-authority or insecure-skip-tls-verify, not both")
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority:
        load_authorities(context, authority, "certificate-authority")
    elif server.server.startswith("https:"):
        context.load_default_certs()
    if certificate_and_key:
        _present(context, certificate_and_key)
    return context


def _new_context(server_name: str) -> ssl.SSLContext:
    if not server_name:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = _NamedContext(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = server_name
    return context


def _present(context: ssl.SSLContext, certificate_and_key: str) -> None:
    # Python loads keys from files only. The folder is ours alone, and gone on return.
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "client.pem")
            path.write_text(certificate_and_key, encoding="utf-8")
            # The empty password keeps OpenSSL from asking for one on the terminal.
            context.load_cert_chain(path, password="")
    except ssl.SSLError:
        raise SettingsError(
            "the client certificate and key are not a matching, unencrypted PEM pair"
        ) from None
    except OSError as error:
        raise SettingsError(
            f"a client certificate needs a writable TMPDIR: {error.strerror}"
        ) from None

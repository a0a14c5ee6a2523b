"""Self-signed certificates for servers and clients on loopback."""

import ssl
import subprocess


def write_certificate(path, common_name):
    """Write a private key and a self-signed certificate for 127.0.0.1 to the PEM file `path`."""
    command = ["openssl", "req", "-x509", "-newkey", "rsa", "-nodes", "-keyout", "-"]
    command += ["-subj", f"/CN={common_name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    return str(path)


def create_server_context(directory):
    """Return a server TLS context with a new certificate, written to `directory`/server.pem."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(write_certificate(directory / "server.pem", "server"))
    return context

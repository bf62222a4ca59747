"""A real OCI registry on 127.0.0.1, which stands in for the manual's `registry.example`."""

import contextlib
import re
import subprocess
import time

HOST = "registry.example"
SETTINGS = """version: 0.1
storage: { filesystem: { rootdirectory: storage } }
http: { addr: '127.0.0.1:0', tls: { certificate: certificate.pem, key: key.pem } }
"""
CERTIFY = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test
-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key.pem -out certificate.pem"""


def transfers_in(text):
    return re.findall(r"kpk (?:push|pull) .*", text)


@contextlib.contextmanager
def serve(folder):
    """Gives the server's address, and the variables that make `kpk` trust it and send it no credentials."""
    folder.mkdir()
    (folder / "settings.yml").write_text(SETTINGS)
    subprocess.run(CERTIFY.split(), cwd=folder, check=True, capture_output=True)
    log = folder / "log"
    with log.open("w") as sink:
        server = subprocess.Popen(
            ["docker-registry", "serve", "settings.yml"], cwd=folder, stdout=sink, stderr=sink
        )
    try:
        while not (listening := re.search(r"listening on (127\.0\.0\.1:\d+)\D", log.read_text())):
            assert server.poll() is None, log.read_text()
            time.sleep(0.02)
        trust = {"SSL_CERT_FILE": str(folder / "certificate.pem"), "DOCKER_CONFIG": str(folder)}
        yield listening[1], {**trust, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    finally:
        server.kill()
        server.wait()

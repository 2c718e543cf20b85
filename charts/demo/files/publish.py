"""Runs in the demo's enrolment Job: stores each folder that `coxveil dev init` made as a Secret of its own."""

import base64
import json
import os
import ssl
import sys
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def create_secret(name: str, paths: Iterable[Path]) -> bool:
    """False if it was already there."""
    secret = {
        "metadata": {"name": f"demo-{name}", "labels": {"app.kubernetes.io/part-of": "coxveil"}},
        "data": {path.name: base64.b64encode(path.read_bytes()).decode() for path in paths if path.is_file()},
    }
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    request = Request(
        f"https://{server}/api/v1/namespaces/{(ACCOUNT / 'namespace').read_text()}/secrets",
        json.dumps(secret).encode(),
        {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}", "Content-Type": "application/json"},
    )
    try:
        urlopen(request, context=ssl.create_default_context(cafile=ACCOUNT / "ca.crt"), timeout=60)
    except HTTPError as error:
        if error.code != 409:
            raise
        return False
    return True


def publish(federation: Path) -> None:
    contents: dict[str, Iterable[Path]] = {home.name: home.iterdir() for home in (federation / "homes").iterdir()}
    contents["broker"] = (federation / "coordinator" / "broker" / "kubernetes").iterdir()
    for data in Path(str(files("coxveil.example")), "sites").iterdir():
        contents[f"{data.stem}-data"] = [data]
    # A second installation finds all of them, and goes on with the identities that its volumes belong to.
    if len({create_secret(name, paths) for name, paths in contents.items()}) > 1:
        sys.exit("Only some of an earlier demo's Secrets were left. Delete the namespace, and install again.")


if __name__ == "__main__":
    publish(Path(sys.argv[1]))

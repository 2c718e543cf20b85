"""A Docker engine of the tests' own, and the stand-ins for the upstream images."""

import json
import shutil
from pathlib import Path

from tests.containers.testbed.sandbox import ROOT, TOOLS, Sandbox, eventually

REGISTRY = "localhost/testbed"
"""Only a prefix for image names. No image is ever pushed or pulled."""
STAND_INS = {name: f"localhost/stand-in/{name}:test" for name in ("python", "rabbitmq", "prometheus", "pause")}


def start_containerd(sandbox: Sandbox, settings: str) -> Path:
    socket = sandbox.folder / "containerd.sock"
    (sandbox.folder / "containerd.toml").write_text(f"""
        version = 2
        root = "{sandbox.folder}/containerd"
        state = "{sandbox.folder}/containerd-state"
        {settings}
        [grpc]
        address = "{socket}"
        [plugins."io.containerd.internal.v1.opt"]
        path = "{sandbox.folder}/containerd-plugins"
    """)
    sandbox.start("containerd", "--config", "containerd.toml")
    eventually(lambda: sandbox.run("ctr", "--address", socket, "version"))
    return socket


def start_docker(sandbox: Sandbox, store: Path, *, networks: bool) -> None:
    """Engines that run one after another may share a `store` of images.

    Without `networks` the engine adds no link, firewall rule or sysctl, so it may share the machine's network.
    """
    folder = sandbox.folder
    plugins = folder / ".docker" / "cli-plugins"
    plugins.mkdir(parents=True)
    (plugins / "docker-compose").symlink_to(TOOLS / "programs" / "bin" / "docker-compose")
    sandbox.environment["DOCKER_HOST"] = f"unix://{folder}/docker.sock"
    settings = {
        "hosts": [sandbox.environment["DOCKER_HOST"]],
        "containerd": str(start_containerd(sandbox, 'disabled_plugins = ["io.containerd.grpc.v1.cri"]')),
        "data-root": str(store),
        "exec-root": str(folder / "run"),
        "pidfile": str(folder / "docker.pid"),
        "deprecated-key-path": str(folder / "key.json"),
        "cgroup-parent": f"/{sandbox.cgroup}",
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
    }
    if not networks:
        settings |= {"bridge": "none", "iptables": False, "ip-forward": False, "ip-masq": False}
    (folder / "daemon.json").write_text(json.dumps(settings))
    sandbox.start("dockerd", "--config-file", "daemon.json")
    eventually(lambda: sandbox.run("docker", "version"))


def build_stand_ins(sandbox: Sandbox) -> None:
    programs = sandbox.folder / "programs"
    programs.mkdir()
    for program in ("/usr/bin/prometheus", "/bin/busybox"):
        shutil.copy(program, programs)
    recipes = ROOT / "tests" / "containers" / "stand-ins"
    contexts = {name: TOOLS / name for name in ("debian", "python", "rabbitmq")}
    for name, context in (contexts | {"prometheus": programs, "pause": programs}).items():
        tag = f"localhost/stand-in/{name}:test"
        sandbox.run("docker", "build", "--network=host", "--file", recipes / f"{name}.Dockerfile", "-t", tag, context)

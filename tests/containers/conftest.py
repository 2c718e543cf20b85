"""The images, built once from a copy of the source tree. Each module then starts a sandbox of its own."""

import shutil
import subprocess
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import pytest

from tests.containers.testbed.engine import REGISTRY, STAND_INS, build_stand_ins, start_docker
from tests.containers.testbed.sandbox import ROOT, TOOLS, Sandbox


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        report.sections += [(f"Sandbox {sandbox.folder.name}", sandbox.explain()) for sandbox in Sandbox.open]
    return report


@pytest.fixture(scope="session")
def scratch() -> Iterator[Path]:
    """Not pytest's own folder, which is kept after a run and whose path is too long for a socket."""
    if not (TOOLS / "debian.done").exists():
        pytest.fail("Run tests/containers/install-tools first.", pytrace=False)
    with tempfile.TemporaryDirectory(prefix="coxveil-", dir="/var/tmp") as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def clone(scratch: Path) -> Path:
    """What a fresh clone would hold, so that a developer's own stack is never touched."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (scratch / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, scratch / "clone" / name)
    return scratch / "clone"


@pytest.fixture(scope="session")
def charts(scratch: Path, clone: Path) -> Path:
    with closing(Sandbox(scratch / "packaging")) as sandbox:
        sandbox.run("make", "charts", cwd=clone)
    return clone / "dist"


@pytest.fixture(scope="session")
def image_store(scratch: Path, clone: Path) -> Path:
    """Docker's data folder. Only this step has a network, so a later build must find every layer in the cache."""
    with closing(Sandbox(scratch / "builder", online=True)) as sandbox:
        start_docker(sandbox, scratch / "store", networks=False)
        build_stand_ins(sandbox)
        settings = f"PYTHON_IMAGE={STAND_INS['python']}", f"IMAGE_PREFIX={REGISTRY}/coxveil-"
        build = "make", "images", *settings, "BUILD_FLAGS=--network=host"
        # A download may break off. The second try goes on from the last finished layer.
        if sandbox.attempt(*build, cwd=clone).returncode:
            sandbox.run(*build, cwd=clone)
        sandbox.run("docker", "tag", STAND_INS["rabbitmq"], f"{REGISTRY}/rabbitmq:4.2")
        names = sandbox.run("docker", "images", "--format={{.Repository}}:{{.Tag}}", f"{REGISTRY}/*").split()
        sandbox.run("docker", "save", "--output", scratch / "images.tar", *names, STAND_INS["pause"])
    return scratch / "store"


@pytest.fixture(scope="session")
def image_archive(scratch: Path, image_store: Path) -> Path:
    return scratch / "images.tar"

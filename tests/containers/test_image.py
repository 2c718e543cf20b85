"""Each family of analyses in the image, whose Python and libraries are newer than those of the other tests."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.containers.testbed.engine import REGISTRY, start_docker
from tests.containers.testbed.sandbox import Sandbox

pytestmark = [pytest.mark.containers, pytest.mark.timeout(2400)]

MODEL = "'Surv(time, status) ~ LN_sig + IPI'"


@pytest.fixture(scope="module")
def engine(request: pytest.FixtureRequest, scratch: Path, image_store: Path) -> Sandbox:
    sandbox = Sandbox(scratch / "image")
    request.addfinalizer(sandbox.close)
    start_docker(sandbox, image_store, networks=False)
    return sandbox


@pytest.mark.parametrize(
    "command",
    [
        f"fit {MODEL} --checks --robust --report /tmp/fit.html",
        f"rehearse {MODEL} --epsilon 4 --repeat 2",
        f"sample {MODEL} --sigma 1 --chains 4 --steps 40 --warmup 10 --plot /tmp/traces.png",
        "km 'Surv(time, status) ~ IPI' --plot /tmp/curves.png",
        "km 'Surv(time, status) ~ IPI' --epsilon 4",
        "describe --by IPI",
        "count --by IPI --epsilon 1",
        "select quantile BMP6 --probability 0.9 --epsilon 1",
    ],
)
def test_an_analysis_runs_with_no_warning_from_python(engine: Sandbox, clone: Path, command: str) -> None:
    (image,) = engine.run("docker", "images", "--quiet", f"{REGISTRY}/coxveil-cli").split()
    confined = "--rm", "--read-only", "--tmpfs=/tmp", "--network=none", f"--volume={clone}/src/coxveil/example:/in:ro"
    local = "--study=/in/study.yaml", "--local=/in/sites", "--json"
    done = engine.attempt("docker", "run", *confined, image, *shlex.split(command), *local)
    assert done.returncode == 0 and not re.search(r"\w+Warning: ", done.stderr), done.stderr
    assert json.loads(done.stdout)

"""`make up STUDY=… DATA=…`, with a stand-in for Docker that runs the image's commands in place."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from coxveil import example
from coxveil.operator.enrolment.development import DevelopmentFederation

ROOT = Path(__file__).parents[2]
DOCKER = f"""#!{sys.executable}
import os, sys

words = sys.argv[1:]
if words[0] == "run":
    mounts = dict(value.split(":")[1::-1] for flag, value in zip(words, words[1:]) if flag == "--volume")
    rest = words[next(place for place, word in enumerate(words) if word.startswith("coxveil-cli:")) + 1 :]
    rest = [word if flag == "--data-folder" else mounts.get(word, word) for flag, word in zip(["", *rest], rest)]
    os.execv(sys.executable, [sys.executable, *([] if "--entrypoint" in words else ["-m", "coxveil"]), *rest])
"""


def test_the_stack_has_a_site_for_each_of_the_users_files(tmp_path):
    clone, data, docker = tmp_path / "clone", tmp_path / "our data", tmp_path / "docker"
    shutil.copytree(ROOT / "docker", clone / "docker")
    shutil.copy(ROOT / "pyproject.toml", clone)
    docker.write_text(DOCKER)
    docker.chmod(0o755)
    data.mkdir()
    files = {"st-mary-s-1": "St Mary's $1.csv", "no": "no.csv"}
    for name in files.values():
        shutil.copy(example.SITES / "abc.csv", data / name)

    def up(**settings):
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"} | settings
        return subprocess.run([clone / "docker" / "stack", "up"], env=environment, capture_output=True, text=True)

    assert "STUDY needs DATA" in up(STUDY=str(example.STUDY)).stderr
    done = up(STUDY=str(example.STUDY), DATA="../our data")
    assert done.returncode == 0, done.stderr
    federation = DevelopmentFederation(clone / ".stack")
    services = yaml.safe_load((federation.path / "compose.yaml").read_text())["services"]
    assert set(federation.study.roster.sites) == set(files) and set(federation.study.roster.cards) <= set(services)
    assert not {"abc", "gcb", "type-iii"} & set(services)
    for site, name in files.items():
        mount = {key: str(value).replace("$$", "$") for key, value in services[site]["volumes"][-1].items()}
        assert mount["source"] == str(data / name)
        assert mount["target"] == yaml.safe_load(federation.home(site).policy_path.read_text())["data"]
    scraped = yaml.safe_load((federation.path / "prometheus.yaml").read_text())["scrape_configs"][0]
    assert set(scraped["static_configs"][0]["targets"]) == {f"{site}:9464" for site in files}
    assert up().returncode == 0 and "another DATA or STUDY" in up(DATA=str(example.SITES)).stderr

"""Writes CycloneDX bills of materials into a folder: one for the wheel, and one for the images, which share all layers.

The Python packages are the locked ones, which are all that an image may install. Its Debian packages are read from it.
"""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

ROOT = Path(__file__).parents[1]


def output(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def locked_packages() -> dict:
    arguments = ["requirements/runtime.txt", "--pyproject", "pyproject.toml", "--mc-type", "library"]
    return json.loads(output(sys.executable, "-m", "cyclonedx_py", "requirements", *arguments, "--output-reproducible"))


def system_packages(image: str) -> list[dict]:
    def inside(program: str, *arguments: str) -> list[str]:
        return output("docker", "run", "--rm", "--network=none", "--entrypoint", program, image, *arguments).split()

    found = [("generic", "python", inside("python", "--version")[1])]
    found += (("deb/debian", *one.split("=")) for one in inside("dpkg-query", "-W", "-f", "${Package}=${Version} "))
    return [
        {"type": "library", "name": name, "version": version, "purl": f"pkg:{kind}/{quote(name)}@{quote(version)}"}
        for kind, name, version in found
    ]


def main(folder: Path) -> None:
    wheel = locked_packages()
    images = copy.deepcopy(wheel)
    images["metadata"]["component"]["type"] = "container"
    version = wheel["metadata"]["component"]["version"]
    image = f"{os.environ.get('IMAGE_PREFIX') or 'coxveil-'}cli:{os.environ.get('IMAGE_TAG') or version}"
    images["components"] += system_packages(image)
    folder.mkdir(exist_ok=True)
    for name, bill in (("wheel", wheel), ("images", images)):
        path = folder / f"coxveil-{version}-{name}.cdx.json"
        path.write_text(json.dumps(bill, indent=2))
        print(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Opening a page in real headless Chromium, and asking it what it shows."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_FLAGS = ["--headless", *QUIET_FLAGS, "--allow-file-access-from-files"]
_PROBE = """<!doctype html><meta charset="utf-8"><pre id="answer"></pre>
<script>function ask(page) {{ answer.textContent = JSON.stringify({expression}); }}</script>
<iframe src="{address}" width="{width}" height="900" onload="ask(this.contentDocument)"></iframe>"""


def chromium() -> str:
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    message = "CHROMIUM IS MISSING, so the page was not opened in a browser. Install it, or set CHROMIUM to its path."
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message)


def evaluate(page: Path, expression: str, width: int = 1100) -> Any:
    """The value of a JavaScript expression, in which `page` is the loaded document."""
    probe = page.with_name("probe.html")
    probe.write_text(_PROBE.format(expression=expression, address=page.as_uri(), width=width), "utf-8")
    flags = [*_FLAGS, f"--user-data-dir={page.parent / 'profile'}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    done = subprocess.run([chromium(), *flags, "--dump-dom", probe.as_uri()], capture_output=True, timeout=180)
    answer = re.search(r'<pre id="answer">(.+?)</pre>', done.stdout.decode(), re.DOTALL)
    assert answer, done.stderr.decode()
    return json.loads(html.unescape(answer[1]))

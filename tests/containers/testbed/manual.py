"""The commands in the docs, which the tests run as they stand."""

import re

from tests.containers.testbed.sandbox import ROOT


def commands(page: str, heading: str) -> str:
    text = (ROOT / "docs" / page).read_text()
    section = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^#+ |\Z)", text, re.MULTILINE | re.DOTALL)
    assert section, f"docs/{page} has no section {heading!r}"
    blocks = re.findall(r"^```sh\n(.*?)^```", section[1], re.MULTILINE | re.DOTALL)
    assert blocks, f"the section {heading!r} of docs/{page} has no commands"
    return "".join(blocks)

"""Namespaces that hold everything a test starts, so that closing them leaves no process, mount or link behind."""

import os
import secrets
import shlex
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, TypeVar

ROOT = Path(__file__).parents[3]
TOOLS = ROOT / ".tools" / "containers"
CGROUPS = Path("/sys/fs/cgroup")
PATIENCE = 300
"""Seconds to wait for anything that should take a few. Only a failure ever waits this long."""

T = TypeVar("T")


def eventually(check: Callable[[], T], patience: float = PATIENCE) -> T:
    """Repeats `check` until none of its assertions fails."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(1)


class Sandbox:
    """Private process and mount namespaces and, unless `online`, a private network with no way out.

    The first process reads a pipe from the test run. When that closes, even because the run was killed, the kernel
    ends every process in the sandbox.
    """

    open: ClassVar[list["Sandbox"]] = []

    def __init__(self, folder: Path, *, online: bool = False) -> None:
        folder.mkdir(parents=True)
        self.folder = folder
        self.cgroup = f"coxveil-testbed-{secrets.token_hex(4)}"
        self.environment = {
            # Debian's Docker client goes first, since it matches the engine.
            "PATH": f"{TOOLS}/programs/bin:{TOOLS}/dns/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
        }
        self.diagnosis = ""
        """A shell script whose output helps to explain a failed test."""
        self._daemons: list[subprocess.Popen[bytes]] = []
        namespaces = ["--mount", "--pid"] if online else ["--mount", "--pid", "--net"]
        self._first = subprocess.Popen(
            ["unshare", *namespaces, "--fork", "--kill-child", "--mount-proc", "tini", "--", "sh", "-c", "echo; cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment,
        )
        assert self._first.stdout and self._first.stdout.readline(), "the container tests need root"
        handles = f"/proc/{self._first.pid}/ns"
        self._enter = ["nsenter", f"--mount={handles}/mnt", f"--pid={handles}/pid_for_children", f"--net={handles}/net"]
        Sandbox.open.append(self)
        if (CGROUPS / "cpu").is_dir():
            # On a busy machine all the containers together would otherwise get the share of one process.
            (CGROUPS / "cpu" / self.cgroup).mkdir()
            (CGROUPS / "cpu" / self.cgroup / "cpu.shares").write_text("6144")
        if not online:
            self.run("ip", "link", "set", "lo", "up")
            self.run("mount", "-t", "tmpfs", "tmpfs", "/run")

    def attempt(
        self, *command: object, stdin: str = "", cwd: Path | None = None, timeout: float = 3 * PATIENCE
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self._inside(command, cwd),
            input=stdin,
            capture_output=True,
            text=True,
            env=self.environment,
            timeout=timeout,
        )

    def run(self, *command: object, stdin: str = "", cwd: Path | None = None) -> str:
        done = self.attempt(*command, stdin=stdin, cwd=cwd)
        if done.returncode:
            raise AssertionError(f"{shlex.join(map(str, command))}\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}")
        return done.stdout

    def start(self, program: str, *arguments: object) -> None:
        with (self.folder / f"{program}.log").open("ab") as log:
            self._daemons.append(
                subprocess.Popen(
                    self._inside((program, *arguments), None),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self.environment,
                )
            )

    def explain(self) -> str:
        return self.attempt("sh", "-c", f"exec 2>&1; tail -n 5 *.log; {self.diagnosis or 'true'}").stdout

    def close(self) -> None:
        Sandbox.open.remove(self)
        self._first.communicate(timeout=PATIENCE)
        for daemon in self._daemons:
            daemon.wait(PATIENCE)
        eventually(self._remove_cgroups, patience=60)

    def _inside(self, command: tuple[object, ...], cwd: Path | None) -> list[str]:
        return [*self._enter, "env", f"--chdir={cwd or self.folder}", *map(str, command)]

    def _remove_cgroups(self) -> None:
        for top in [CGROUPS / self.cgroup, *CGROUPS.glob(f"*/{self.cgroup}")]:
            for group, _, _ in os.walk(top, topdown=False):
                try:
                    Path(group).rmdir()
                except OSError as error:
                    raise AssertionError(f"{group} is still in use") from error

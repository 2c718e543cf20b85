"""Runs the commands in its argument, a JSON list of lists, without OpenFHE and what Windows lacks.

It prints each command's exit status as JSON on the last line. Start it with `-X warn_default_encoding`.
"""

import asyncio  # noqa: F401 (the standard library's own POSIX parts load before their names are taken away)
import json
import os
import signal
import stat
import sys
import warnings
from types import SimpleNamespace

for module in ("openfhe", "fcntl", "grp", "pwd", "resource", "termios"):
    sys.modules[module] = None
_POSIX_ONLY = {
    os: "chown fchmod fchown fdatasync fork getegid geteuid getgid getuid killpg lockf mkfifo sched_getaffinity setsid "
    "O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK",
    signal: "alarm pause pthread_sigmask setitimer SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1",
}
for module, names in _POSIX_ONLY.items():
    for name in names.split():
        vars(module).pop(name, None)


def fsync_files_only(descriptor, fsync=os.fsync):
    assert not stat.S_ISDIR(os.fstat(descriptor).st_mode), "Windows cannot flush a directory"
    fsync(descriptor)


def run(arguments):
    try:
        main(arguments, prog_name="coxveil")
    except SystemExit as ending:
        return ending.code


os.fsync = fsync_files_only
warnings.filterwarnings("error", category=EncodingWarning, module="coxveil")

from coxveil.cli import main  # noqa: E402
from coxveil.party import certificates  # noqa: E402

certificates.sys = SimpleNamespace(platform="win32")
print("\n" + json.dumps([run(arguments) for arguments in json.loads(sys.argv[1])]))

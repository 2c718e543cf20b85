"""What `--study` may name: any file that holds a study, or a study that the party has approved."""

from pathlib import Path

from coxveil.party.documents import read_any_study
from coxveil.party.home import Home
from coxveil_core.errors import InputError
from coxveil_core.study.study import Study


def find_study(choice: str | Path, home: Home) -> Study:
    """The study in a file, or the latest revision that the home has approved under this name or id."""
    return find_revisions(choice, home)[-1]


def find_revisions(choice: str | Path, home: Home) -> list[Study]:
    """Oldest first: the one in a file, those in a coordinator's `revisions`, or all that the home has approved."""
    path = Path(choice)
    if path.is_dir():
        if kept := [read_any_study(file) for file in path.glob("revision-*.yaml")]:
            return sorted(kept, key=lambda study: study.federation.revision if study.federation else 0)
    elif path.exists():
        return [read_any_study(path)]
    if path.suffix in (".yaml", ".yml"):
        raise InputError(f"Cannot read {path}: there is no such file. Check the path and its permissions.")
    if not home.identity_path.exists():
        raise InputError(
            f"There is no study file {path}. To give a study's name, name the party's home with --home or COXVEIL_HOME."
        )
    return home.revisions(home.membership(str(choice)))

"""What a client in another language needs, so that it repeats no option and no statistic. The R package is one."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click
import msgspec

if TYPE_CHECKING:
    from coxveil.analyst.views.base import Result

FORMAT = 1


def interface(commands: Mapping[str, click.Command]) -> bytes:
    """The arguments of each command, by the words that follow `coxveil`."""
    described = {words: list(map(_argument, command.params)) for words, command in _leaves(commands)}
    return msgspec.json.encode({"format": FORMAT, "commands": described})


def full_json(result: "Result") -> bytes:
    """All the forms of a result at once. `saved` is the text of the file that --save would write."""
    from coxveil.analyst.views.assurance import assurance_statement
    from coxveil.analyst.views.plan import PlanResults

    table, steps = result.table(), result.steps if isinstance(result, PlanResults) else {}
    forms = {
        "values": msgspec.Raw(result.to_json()),
        "text": result.text(),
        "table": {field.key: [row[at] for row in table.rows] for at, field in enumerate(table.fields)},
        "checks_statement": assurance_statement(result.outcome),
        "privacy_statement": result.privacy_statement,
        "saved": msgspec.json.encode(result.outcome).decode(),
        "steps": {name: msgspec.Raw(full_json(step)) for name, step in steps.items()},
    }
    return msgspec.json.encode(forms, enc_hook=lambda number: number.item())


def _leaves(commands: Mapping[str, click.Command], before: str = "") -> Iterator[tuple[str, click.Command]]:
    for name, command in commands.items():
        if isinstance(command, click.Group):
            yield from _leaves(command.commands, f"{before}{name} ")
        else:
            yield before + name, command


def _argument(parameter: click.Parameter) -> dict[str, Any]:
    """A switch has the flags that turn it `on` and `off`, of which it may lack one. An option has its `flag`."""
    found = {"name": parameter.name, "form": parameter.metavar or "", "many": parameter.multiple or parameter.nargs < 0}
    found["path"] = isinstance(parameter.type, click.Path)
    if not isinstance(parameter, click.Option):
        return found | {"kind": "positional"}
    if not parameter.is_flag:
        return found | {"kind": "option", "flag": max(parameter.opts, key=len)}
    flags = (*parameter.opts, *parameter.secondary_opts)
    return found | {"kind": "switch"} | {"off" if flag.startswith("--no-") else "on": flag for flag in flags}

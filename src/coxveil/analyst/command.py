"""An analysis as an analyst asks for it: from arguments, in Python, a step or a shell, to the options of a job."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, TypeAlias, TypeVar, get_args

import msgspec
from msgspec import NODEFAULT, Struct, structs
from msgspec import inspect as types

from coxveil.analyst.arguments import checked, several
from coxveil.analyst.views.base import Result
from coxveil.analyst.views.estimates import Estimate
from coxveil.analyst.views.rehearsal import Rehearsed
from coxveil_core.engine.analysis import AnyAnalysis
from coxveil_core.engine.options import BOTH, PRIVATE, Declared, Mode, Option, declared, wrong_mode
from coxveil_core.errors import InputError
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.statistic import Step
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.table import Table

if TYPE_CHECKING:
    from coxveil.analyst.commands.options import Sites
    from coxveil.analyst.commands.output import Output

R = TypeVar("R", bound=Result)
Arguments: TypeAlias = Mapping[str, Any]
Tables: TypeAlias = Mapping[str, Table]
Columns: TypeAlias = Callable[[], Dictionary]
"""The study's columns, for the few requests that depend on them. Without a study file this reads the rows."""
Names: TypeAlias = str | Iterable[str]
CutPoints: TypeAlias = Mapping[str, float | Iterable[float]]
OrRehearsed: TypeAlias = Any
"""With `rehearse` a method returns a `Rehearsed`. As `Any`, it spares every other caller from narrowing the type."""


class Spending(Struct, frozen=True):
    """The arguments that every analysis with a private mode shares."""

    epsilon: Annotated[
        float | None, Option("Make the result differentially private, and spend this much.", BOTH, "E")
    ] = None
    delta: Annotated[
        float | None, Option(f"The δ that goes with ε. By default {zcdp.DEFAULT_DELTA:g}.", PRIVATE, "D")
    ] = None
    rehearse: Annotated[
        int | None,
        Option("Spend nothing, and show how this many private runs on your own rows would turn out.", PRIVATE, "N"),
    ] = None

    @property
    def stated_delta(self) -> float:
        return zcdp.DEFAULT_DELTA if self.delta is None else self.delta

    def require_sound(self) -> None:
        if self.epsilon is not None:
            zcdp.require_epsilon(self.epsilon)
            zcdp.require_delta(self.stated_delta)
        elif self.delta is not None:
            raise InputError("δ has no meaning without ε. Give epsilon too for a private result, or leave delta out.")
        elif self.rehearse is not None:
            raise InputError("A rehearsal repeats a private analysis. Give the epsilon to rehearse, too.")


@dataclass(frozen=True)
class Request:
    """What a job, a step or a rehearsal is made from. `rho` is None unless the analysis is private."""

    analysis: AnyAnalysis
    options: Any
    rho: float | None = None
    delta: float = zcdp.DEFAULT_DELTA

    @property
    def step(self) -> Step:
        return Step(self.analysis, self.options)


class Command(Generic[R]):
    """One method of `Federation`, and its command. A subclass sets the attributes, and overrides what is unusual."""

    result: type[R]
    rehearsed: ClassVar[type[Rehearsed]] = Rehearsed
    exact: ClassVar[AnyAnalysis | None] = None
    private: ClassVar[AnyAnalysis | None] = None
    usage: ClassVar[tuple[str, ...]] = ()
    """Examples of what follows the command's name in a shell."""
    files: ClassVar[tuple[str, ...]] = ("report", "csv", "plot", "save")
    shortcuts: ClassVar[type[Struct] | None] = None
    """Declares arguments that are no job's options, and that `request` turns into some."""
    variant: ClassVar[type[Struct] | None] = None
    """The member that this command takes, where its options hold a union of structs."""
    optional_in_shell: ClassVar[tuple[str, ...]] = ()
    is_step: ClassVar[bool] = True
    """Whether it can be a step of a plan, which also means that its flags and help follow from its options."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method, self.name = method, method.__name__
        self.description = inspect.cleandoc(method.__doc__ or "")
        self.parameters = dict(list(inspect.signature(method).parameters.items())[1:])

    @cached_property
    def arguments(self) -> dict[str, Declared]:
        """All that a user may give but the `Spending`, with the modes in which this command takes each."""
        found = {each.argument: each for each in declared(self.shortcuts)} if self.shortcuts else {}
        for mode, each in self._options():
            first = found.get(each.argument)
            modes = (each.option.modes & {mode}) | (first.option.modes if first else frozenset())
            each = first or each
            found[each.argument] = replace(each, option=replace(each.option, modes=modes))
        return found

    @cached_property
    def parameters_declared(self) -> list[Declared]:
        """The declaration behind each of the method's parameters, in their order."""
        known = {each.argument: each for each in declared(Spending)} | self.arguments
        return [known[name] for name in self.parameters]

    def explain(self, each: Declared) -> str:
        """An argument's help, with its default and any mode that it is confined to."""
        words = [each.option.help]
        defaults = {mode: one.default for mode, one in self._options() if one.argument == each.argument}
        shown = {mode: _shown(default) for mode, default in defaults.items() if _shown(default)}
        if len(shown) == 2 and shown["exact"] != shown["private"]:
            words.append(f"By default {shown['exact']}, or {shown['private']} with ε.")
        elif len(defaults) == 2 and shown.keys() == {"exact"}:
            words.append(f"Without ε, by default {shown['exact']}.")
        elif shown:
            words.append(f"By default {next(iter(shown.values()))}.")
        if self.exact and self.private and each.option.modes != BOTH:
            words.append("Only with ε." if each.option.modes == PRIVATE else "Not with ε.")
        return " ".join(words)

    def read(self, given: Arguments) -> tuple[dict[str, Any], Spending]:
        """Check the arguments' names and types. Those left at the method's defaults are dropped."""
        known, values = {each.argument: each for each in self.parameters_declared}, {}
        for name, value in given.items():
            if name not in known:
                raise InputError(f"{self.name} has no argument {name!r}. Choose from {', '.join(known)}.")
            shape, default = shape_of(known[name].kind), self.parameters[name].default
            if value is None and (default is None or isinstance(shape, types.VarTupleType | types.DictType)):
                continue
            value = checked(name, _spelled_out(value, shape), known[name].kind)
            if value != default and not value == known[name].default == ():
                values[name] = value
        for name, parameter in self.parameters.items():
            if parameter.default is parameter.empty and values.get(name) is None:
                raise InputError(f"{self.name} needs the argument {name}. {known[name].option.help}")
        shared = [name for name in Spending.__struct_fields__ if name in values and name not in self.arguments]
        spending = Spending(**{name: values.pop(name) for name in shared})
        spending.require_sound()
        return values, spending

    def request(self, values: Arguments, spending: Spending, columns: Columns) -> Request:
        """The analysis and the options that arguments from `read` come to."""
        private = spending.epsilon is not None
        if misplaced := self.misplaced(values, "private" if private else "exact"):
            raise wrong_mode(misplaced, private)
        analysis = self.private if private else self.exact
        assert analysis is not None, "the method's signature offers a mode that the command lacks"
        rho = None if spending.epsilon is None else zcdp.rho_of(spending.epsilon, spending.stated_delta)
        return Request(analysis, self.options(analysis, values), rho, spending.stated_delta)

    def misplaced(self, values: Arguments, mode: Mode) -> list[str]:
        return [name for name in values if mode not in self.arguments[name].option.modes]

    def options(self, analysis: AnyAnalysis, values: Arguments) -> Any:
        """The analysis's options struct, from whichever of the `values` it declares."""

        def build(struct: type[Struct]) -> Struct:
            own = {each.field: values[each.argument] for each in declared(struct) if each.argument in values}
            return struct(**own, **{name: build(part) for name, part in self._parts(struct)})

        return build(analysis.options)

    def reference(self, values: Arguments, tables: Tables, columns: Columns) -> tuple[Request, Tables] | None:
        """The exact analysis that a rehearsal is compared with, if there is one, and the rows to run it on."""
        if self.exact is None:
            return None
        shared = {name: values[name] for name in values.keys() - set(self.misplaced(values, "exact"))}
        return self.request(shared, Spending(), columns), tables

    def estimates(self, result: R, first: R) -> list[Estimate] | str:
        """The figures by which a rehearsal judges a result, or the choice that it made.

        `first` is the rehearsal's first private result, for figures that must be read at the same places in all.
        """
        rows = result.outcome.result.get("coefficients", ())
        return [Estimate(row["term"], row["estimate"], row["ci_low"], row["ci_high"], row["se"]) for row in rows]

    def in_shell(self, given: dict[str, Any], sites: "Sites", output: "Output") -> "Sites":
        """Check or fill in the arguments `given` as flags, where that depends on the sites or the outputs."""
        return sites

    def in_plan(
        self, given: dict[str, Any], earlier: Mapping[str, Arguments], folder: Path
    ) -> tuple[dict[str, Any], str | None]:
        """A step's arguments, where one may name a file in the plan's `folder` or an `earlier` step, and that step."""
        return given, None

    def output_in_shell(self, given: dict[str, Any], sites: "Sites", output: "Output") -> "Output":
        """Add any file that the command writes unasked."""
        return output

    def _options(self) -> Iterator[tuple[Mode, Declared]]:
        def walk(struct: type[Struct]) -> Iterator[Declared]:
            yield from (each for each in declared(struct) if not each.option.derived)
            for _, part in self._parts(struct):
                yield from walk(part)

        if self.exact is not None:
            yield from (("exact", each) for each in walk(self.exact.options))
        if self.private is not None:
            yield from (("private", each) for each in walk(self.private.options))

    def _parts(self, struct: type[Struct]) -> Iterator[tuple[str, type[Struct]]]:
        """The fields that hold a struct of further options."""
        own = {each.field for each in declared(struct)}
        for field in structs.fields(struct):
            if field.name not in own:
                part = self.variant if self.variant in get_args(field.type) else field.type
                if not (isinstance(part, type) and issubclass(part, Struct)):
                    raise TypeError(f"{struct.__name__}.{field.name} is not annotated with an Option")
                yield field.name, part


def shape_of(kind: Any) -> types.Type:
    """What a type is made of, apart from None."""
    shape = msgspec.inspect.type_info(kind)
    if isinstance(shape, types.UnionType):
        return next(member for member in shape.types if not isinstance(member, types.NoneType))
    return shape


def _spelled_out(value: Any, shape: types.Type) -> Any:
    """One value stands for a list of one, and any iterable for a list."""
    if isinstance(shape, types.VarTupleType):
        return several(value)
    if isinstance(shape, types.DictType) and isinstance(value, Mapping):
        return {key: _spelled_out(item, shape.value_type) for key, item in value.items()}
    return value


def _shown(default: object) -> str:
    """A default as help shows it, or nothing if it only means that the option is off."""
    if default is NODEFAULT or isinstance(default, bool) or not default:
        return ""
    items = default if isinstance(default, tuple) else (default,)
    return ", ".join(f"{item:g}" if isinstance(item, float) else str(item) for item in items)

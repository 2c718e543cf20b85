"""What to imitate."""

from typing import Annotated

from msgspec import Struct

from coxveil_core.engine.options import BOTH, Option, Where


class SynthesisOptions(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    columns: Annotated[
        tuple[str, ...],
        Option("What to imitate. By default, all but the id. Fewer have less noise.", BOTH, "COLUMN", positional=True),
    ] = ()
    where: Where = None


EXAMPLES = [("synthesize", SynthesisOptions(columns=("time", "status", "BMP6", "IPI"), where="LN_sig > -2"))]

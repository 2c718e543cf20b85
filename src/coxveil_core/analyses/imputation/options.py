"""The options that an analysis gains with imputation."""

from typing import Annotated, Protocol

from coxveil_core.engine.options import EXACT, Option

Impute = Annotated[
    int, Option("Impute missing covariates this many times, and pool the results by Rubin's rules.", EXACT, "M")
]
ImputeUsing = Annotated[
    str | None, Option("More columns that help to predict missing values, as in 'albumin + log(ast)'.", EXACT, "TERMS")
]
ImputeBySite = Annotated[bool, Option("Let imputed values differ by site. It opens each site's own values.")]


class ImputeOptions(Protocol):
    @property
    def impute(self) -> int: ...

    @property
    def impute_using(self) -> str | None: ...

    @property
    def impute_by_site(self) -> bool: ...

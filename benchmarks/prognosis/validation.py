"""Harrell's optimism from 200 replicates, beside `rms::validate`, which gives only the measures that need no time."""

from msgspec.structs import replace

from benchmarks.prognosis.bench import FORMULA, Bench
from coxveil_core.analyses.validate.options import ValidateOptions

REPLICATES = 200


def measure(bench: Bench) -> None:
    options = ValidateOptions(FORMULA, bootstrap=REPLICATES)
    bench.run("Concordance and slope, 200 replicates", "validate", options, seconds=60, rounds=60)
    bench.run("All measures, 200 replicates", "validate", replace(options, times=(1825.0,)), seconds=60, rounds=60)
    bench.in_r("rms::validate", "rms", f"validate(cph(model, rows, x = TRUE, y = TRUE), B = {REPLICATES})")

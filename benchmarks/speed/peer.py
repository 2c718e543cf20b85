"""Times homomorphepy's threshold Cox fit, in its own environment, from its key ceremony to its standard errors."""

import json
import time
from typing import Any

import openfhe  # noqa: F401  (imported before the clock starts)
from homomorphepy.examples import cox

hessian, finished = cox.fd_hessian, []


def timed_hessian(*arguments: Any) -> Any:
    """Its last encrypted step. The cleartext comparisons that follow are not counted."""
    matrix = hessian(*arguments)
    finished.append(time.perf_counter())
    return matrix


cox.fd_hessian = timed_hessian
started = time.perf_counter()
result = cox.run("threshold")
print(json.dumps({"seconds": finished[0] - started, "first": result.coefficients["GCB_sig"]}))

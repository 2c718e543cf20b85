"""One timed pooled fit of the files in a folder. It uses the public interface alone, so any release can run it."""

import json
import resource
import sys
import time
from pathlib import Path

import coxveil

folder, formula = Path(sys.argv[1]), sys.argv[2]
with coxveil.Federation.local(folder / "sites", folder / "study.yaml") as federation:
    started = time.perf_counter()
    fit = json.loads(federation.fit(formula, pooled=True).to_json())
    seconds = time.perf_counter() - started
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
first = fit["coefficients"][0]["estimate"]
print(json.dumps({"seconds": seconds, "peak_bytes": peak, "rounds": fit["rounds"], "first": first}))

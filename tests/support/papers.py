"""A four-step private paper on the confounded cohorts."""

from coxveil_core.analyses.plan.options import PlanOptions, PlanStep
from tests.support.confounded_cohorts import ADJUST, FORMULA, TERMS

TABLE = PlanStep("cohort", "private-describe", {"columns": TERMS, "by": ["arm"]})
CURVES = PlanStep("curves", "private-km", {"model": {"formula": FORMULA}})
ADJUSTED = PlanStep("adjusted", "private-cox", {"formula": f"{FORMULA} + {ADJUST}"}, share=4)
WEIGHTED = PlanStep(
    "weighted", "private-effect", {"formula": FORMULA, "adjust": ADJUST, "estimand": "overlap"}, share=3
)
PAPER = PlanOptions("paper", (TABLE, CURVES, ADJUSTED, WEIGHTED))

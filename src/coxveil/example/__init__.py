"""The lymphoma cohort: 235 patients at three sites, one for each molecular subgroup. See CREDIT.md."""

from pathlib import Path

FOLDER = Path(__file__).parent
STUDY = FOLDER / "study.yaml"
PLAN = FOLDER / "plan.yaml"
SITES = FOLDER / "sites"
FORMULA = "Surv(time, status) ~ GCB_sig + LN_sig + Prolif_sig + BMP6 + MHC2_sig"

"""The pages behind the sign-in."""

import logging
import math
import time
from datetime import date

from flask import Flask, Response, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from coxveil.operator.audit.export import export_text
from coxveil.operator.console import budget, health, rules, waiting
from coxveil.operator.console.settings import Settings
from coxveil.operator.console.site_files import SiteFiles
from coxveil.operator.enrolment import amendments
from coxveil_core.errors import InputError
from coxveil_site.approvals import MAX_REASON, Approvals

_log = logging.getLogger(__name__)
_ROWS_A_PAGE, _ROWS_A_REPORT = 50, 500
_GONE = "This request is no longer waiting. Someone has decided it, or it was withdrawn or ran out of time."


def add_pages(app: Flask, files: SiteFiles, settings: Settings) -> None:
    _add_requests(app, files)
    _add_records(app, files)
    _add_amendments(app, files)

    @app.get("/health", endpoint="health")
    def health_page() -> str:
        return render_template("health.html", findings=health.findings(files, settings.site))

    @app.get("/policy")
    def policy() -> str:
        return render_template("policy.html", sections=rules.sections(files.policy(), _study_names(files)))


def _add_requests(app: Flask, files: SiteFiles) -> None:
    def find(job: str) -> list[waiting.Request]:
        with files.opened() as site:
            return [held for held in waiting.waiting(site, files.studies()) if held.asked.job == job]

    @app.get("/")
    def requests() -> str:
        with files.opened() as site:
            held, holds = waiting.waiting(site, files.studies()), site.policy.approval
        unapproved = [amendment for amendment in amendments.waiting(files.home) if not amendment.approved]
        return render_template("requests.html", held=held, holds=holds, amendments=len(unapproved))

    @app.get("/requests/<job>")
    def one_request(job: str, fault: str = "") -> ResponseReturnValue:
        found = find(job)
        if not found and fault:
            return render_template("problem.html", title="Your decision was not recorded", cause=fault, job=job), 409
        if not found:
            return render_template("problem.html", title="Not waiting", cause=_GONE, job=job), 404
        page = render_template("request.html", held=found[0], fault=fault, longest=MAX_REASON)
        return page, 400 if fault else 200

    @app.post("/requests/<job>")
    def decide(job: str) -> ResponseReturnValue:
        verdict, reason = request.form.get("verdict"), " ".join(request.form.get("reason", "").split())
        if verdict not in ("approve", "deny"):
            return one_request(job, "Choose Approve or Deny.")
        if (
            verdict == "approve"
            and "accept_voiding" not in request.form
            and any(one.ends_guarantee for one in find(job))
        ):
            return one_request(job, "To approve, tick the box to accept that the privacy guarantee ends.")
        try:
            with files.opened() as site:
                approvals = Approvals(site.ledger, site.policy)
                approvals.decide(job, approve=verdict == "approve", person=g.officer.person, reason=reason)
        except InputError as error:
            return one_request(job, str(error))
        flash("You approved the request." if verdict == "approve" else "You denied the request.")
        return redirect(url_for("requests"), 303)


def _add_records(app: Flask, files: SiteFiles) -> None:
    @app.get("/budget", endpoint="budget")
    def budget_page() -> str:
        with files.opened() as site:
            return render_template(
                "budget.html", budget=budget.summarise(site, files.read(site)[0], _study_names(files))
            )

    @app.get("/history")
    def history() -> str:
        search, names = request.args.get("q", ""), _study_names(files)
        with files.opened() as site:
            found = files.read(site)[0].search(search, names)
            pages = max(1, math.ceil(len(found) / _ROWS_A_PAGE))
            page = min(max(1, request.args.get("page", 1, type=int)), pages)
            return render_template(
                "history.html",
                rows=found[(page - 1) * _ROWS_A_PAGE : page * _ROWS_A_PAGE],
                search=search,
                found=len(found),
                page=page,
                pages=pages,
                names=names,
                whole=site.policy.budget.rho,
            )

    @app.get("/audit")
    def audit() -> str:
        names = _study_names(files)
        first, last = (str(request.args.get(bound, type=date.fromisoformat) or "") for bound in ("from", "to"))
        with files.opened() as site:
            history, replay = files.read(site)
            rows = history.between(first, last)
            return render_template(
                "audit.html",
                now=time.time(),
                policy=site.policy,
                head=site.ledger.head(),
                replay=replay,
                budget=budget.summarise(site, history, names),
                sections=rules.sections(site.policy, names),
                period=(first, last),
                found=len(rows),
                rows=rows if "all" in request.args else rows[-_ROWS_A_REPORT:],
                names=names,
            )

    @app.get("/audit/export")
    def export() -> Response:
        identity = files.home.identity
        with files.opened() as site:
            text = export_text(identity, site.ledger.lines())
        saved_as = {"Content-Disposition": f'attachment; filename="{identity.name}.audit"'}
        return Response(text, mimetype="application/jsonl", headers=saved_as)


def _add_amendments(app: Flask, files: SiteFiles) -> None:
    @app.get("/amendments", endpoint="amendments")
    def amendments_page(fault: str = "") -> ResponseReturnValue:
        page = render_template("amendments.html", amendments=amendments.waiting(files.home), fault=fault)
        return page, 400 if fault else 200

    @app.post("/amendments")
    def approve_amendment() -> ResponseReturnValue:
        typed, accepted = request.form.get("fingerprint", ""), "accept_site_change" in request.form
        try:
            approved = amendments.approve(files.home, typed, accept_site_change=accepted)
        except InputError as error:
            return amendments_page(str(error))
        labels = {"person": g.officer.person, "study_id": approved.study_id, "revision": approved.revision}
        _log.info("An officer approved an amendment.", extra=labels)
        flash(f"You approved revision {approved.revision} of {approved.study}.")
        return redirect(url_for("amendments"), 303)


def _study_names(files: SiteFiles) -> dict[str, str]:
    return {study.roster.id: study.name for study in files.studies()}

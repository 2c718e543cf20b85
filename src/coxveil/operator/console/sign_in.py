"""Signing in and out, and the gate before every other page."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from authlib.integrations.flask_client import OAuth
from flask import Flask, abort, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from coxveil.operator.console.sessions import LINK_SECONDS, Clock, Officer, OneTimeLink, Sessions
from coxveil.operator.console.settings import Provider, Settings

_log = logging.getLogger(__name__)
_OPEN_TO_ALL = {"static", "sign_in", "to_provider", "from_provider", "use_link", "offer_link"}
_PROVIDER_SECONDS = 15
_Admit = Callable[[Officer], ResponseReturnValue]


def require_sign_in(app: Flask, settings: Settings, announce: Callable[[str], None], clock: Clock) -> None:
    sessions = Sessions(settings.session_seconds, clock)

    @app.before_request
    def gate() -> ResponseReturnValue | None:
        g.officer = sessions.officer(session.get("token", ""))
        if request.endpoint in _OPEN_TO_ALL or request.routing_exception:
            return None
        changes = request.method not in ("GET", "HEAD")
        if g.officer is None and not changes:
            return redirect(url_for("sign_in"))
        if g.officer is None:
            return _page(settings, "You are not signed in, or your session has ended. Nothing was decided."), 401
        if changes and request.endpoint != "sign_out" and not g.officer.may_decide:
            abort(403, "You may look, but only an approver may decide. Nothing was decided.")
        return None

    @app.get("/sign-in")
    def sign_in() -> ResponseReturnValue:
        return _page(settings, "Your session has ended." if "token" in session and g.officer is None else "")

    @app.post("/sign-out")
    def sign_out() -> ResponseReturnValue:
        sessions.end(session["token"])
        session.clear()
        return redirect(url_for("sign_in"), 303)

    def admit(officer: Officer) -> ResponseReturnValue:
        sessions.end(session.get("token", ""))
        session.clear()
        session["token"] = sessions.begin(officer)
        _log.info("An officer signed in.", extra={"person": officer.person, "approver": officer.may_decide})
        return redirect(url_for("requests"), 303)

    if settings.provider is None:
        _by_link(app, settings, admit, announce, clock)
    else:
        _by_provider(app, settings, settings.provider, admit)


def officer_of(claims: Mapping[str, Any], provider: Provider) -> Officer | None:
    """None for someone in neither role. People can often edit their names, so the provider's id goes with it."""
    listed = claims.get(provider.groups_claim)
    groups = {group for group in (listed if isinstance(listed, list) else [listed]) if isinstance(group, str)}
    if not groups & (provider.approvers | provider.viewers):
        return None
    subject = str(claims["sub"])
    name = str(claims.get("name") or claims.get("preferred_username") or claims.get("email") or subject)[:80]
    return Officer(name, name if name == subject else f"{name} ({subject})", bool(groups & provider.approvers))


def _by_link(app: Flask, settings: Settings, admit: _Admit, announce: Callable[[str], None], clock: Clock) -> None:
    words = f"This link signs you in once, within {LINK_SECONDS // 60} minutes:"
    link = OneTimeLink(lambda token: announce(f"{words}\n{settings.url}/sign-in/link?token={token}"), clock)
    link.offer()

    @app.get("/sign-in/link")
    def use_link() -> ResponseReturnValue:
        if not link.redeem(request.args.get("token", "")):
            return _page(settings, "That link has been used, or is too old."), 403
        return admit(Officer(settings.officer, f"{settings.officer} (one-time link)", may_decide=True))

    @app.post("/sign-in/link")
    def offer_link() -> ResponseReturnValue:
        link.offer()
        return _page(settings, "Open the last link that the console printed.")


def _by_provider(app: Flask, settings: Settings, provider: Provider, admit: _Admit) -> None:
    client = OAuth(app).register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": provider.scope, "code_challenge_method": "S256", "default_timeout": _PROVIDER_SECONDS},
    )
    expected = {
        "iss": {"essential": True, "values": [provider.issuer.rstrip("/") + end for end in ("", "/")]},
        "aud": {"essential": True, "value": provider.client_id},
    }

    @app.get("/sign-in/provider")
    def to_provider() -> ResponseReturnValue:
        try:
            onward: ResponseReturnValue = client.authorize_redirect(settings.url + url_for("from_provider"))
        except (OSError, RuntimeError) as error:  # the latter for a document that names no endpoint
            _log.error("The OpenID provider cannot be used: %s", error)
            return _page(settings, "The sign-in service does not answer. Try again, or tell the site's engineer."), 502
        return onward

    @app.get("/sign-in/callback")
    def from_provider() -> ResponseReturnValue:
        try:
            claims = client.authorize_access_token(claims_options=expected)["userinfo"]
        except Exception as error:  # Authlib, its JOSE library and its HTTP client have no error in common
            _log.warning("A sign-in failed: %s: %s", type(error).__name__, str(error)[:300])
            return _page(settings, "Signing in failed. Try again, or tell the site's engineer."), 403
        if (officer := officer_of(claims, provider)) is None:
            _log.warning("Someone in neither group was turned away.", extra={"subject": claims["sub"]})
            return _page(settings, "Your account is in no group that may use this console."), 403
        return admit(officer)


def _page(settings: Settings, notice: str) -> str:
    return render_template("sign_in.html", notice=notice, by_link=settings.provider is None)

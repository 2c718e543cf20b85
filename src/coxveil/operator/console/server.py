"""The application, with its protections, and the server that runs it."""

import secrets
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

import waitress
from flask import Flask, Response, render_template
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError, CSRFProtect
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException, SecurityError

from coxveil.operator.console import wording
from coxveil.operator.console.pages import add_pages
from coxveil.operator.console.sessions import Clock
from coxveil.operator.console.settings import Settings, is_loopback
from coxveil.operator.console.sign_in import require_sign_in
from coxveil.operator.console.site_files import SiteFiles
from coxveil.operator.serving.logs import log_as_json
from coxveil.party.home import Home
from coxveil_core.errors import CoxveilError, InputError

_LARGEST_FORM = 64 * 1024
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def create_app(home: Home, settings: Settings, announce: Callable[[str], None], clock: Clock = time.time) -> Flask:
    """`announce` is given each one-time link."""
    app, url, files = Flask(__name__), urlsplit(settings.url), SiteFiles(home)
    host = url.hostname or ""
    app.config.update(
        SECRET_KEY=secrets.token_bytes(32),
        # Cookies ignore ports, and one machine may run several consoles.
        SESSION_COOKIE_NAME=f"coxveil-console-{url.port or url.scheme}",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=url.scheme == "https",
        TRUSTED_HOSTS=[host, *(["localhost"] if is_loopback(host) else [])],
        MAX_CONTENT_LENGTH=_LARGEST_FORM,
        WTF_CSRF_TIME_LIMIT=None,  # a form's token ends with its session
    )
    app.jinja_options = {"finalize": wording.visible, "undefined": StrictUndefined, "trim_blocks": True}
    app.jinja_env.filters.update(wording.FILTERS)
    app.jinja_env.globals["site"] = home.identity.name
    files.warm_up()
    require_sign_in(app, settings, announce, clock)
    CSRFProtect(app)
    add_pages(app, files, settings)

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> ResponseReturnValue:
        if isinstance(error, SecurityError):
            return Response(f"Open the console at {settings.url}\n", 400, mimetype="text/plain")
        stale = "That form is out of date, or came from another page. Nothing was decided. Open the page again."
        cause = stale if isinstance(error, CSRFError) else error.description
        return render_template("problem.html", title="That did not work", cause=cause), error.code or 500

    @app.errorhandler(CoxveilError)
    def faulty(error: CoxveilError) -> ResponseReturnValue:
        return render_template("problem.html", title="The site needs its engineer", cause=str(error)), 503

    return app


def serve(home: Home, settings: Settings, announce: Callable[[str], None]) -> None:
    log_as_json("info")
    try:
        server = waitress.create_server(
            create_app(home, settings, announce),
            listen=str(settings.listen),
            url_scheme=urlsplit(settings.url).scheme,
            max_request_body_size=_LARGEST_FORM,
            threads=8,
            ident="coxveil",
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot listen on {settings.listen}: {error}. Choose another with --listen.") from error
    announce(f"The console of {home.identity.name} is at {settings.url}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.run()

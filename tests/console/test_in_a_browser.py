"""The console in real Chromium, with a real OpenID provider process and a running federation."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
import requests
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from coxveil.operator.audit.export import read_exports
from coxveil.operator.audit.verify import verify
from coxveil.operator.console.server import create_app
from coxveil.operator.console.settings import Provider, Settings
from coxveil.operator.serving.local_broker import free_ports
from coxveil.party.address import Address
from coxveil.party.bookings import bookings_of
from coxveil_core.wire.records import Decision, Entry, read_record
from tests.support.broker_federation import wait_until
from tests.support.browser import QUIET_FLAGS, chromium
from tests.support.console import edit_policy

pytestmark = [pytest.mark.slow, pytest.mark.browser]

GROUPS = {"olga": ["privacy"], "omar": ["privacy"], "vera": ["audit"], "sam": ["canteen"]}
PAGES = ("Requests", "Amendments", "Budget", "History", "Policy", "Health", "Audit")
PLAN = """
name: Patients by <b>risk</b>
purpose: To size the next study.
steps:
  cohort: {analysis: describe, columns: [IPI]}
  curves: {analysis: km, formula: "Surv(time, status) ~ 1"}
"""


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def answers(url):
    with suppress(requests.ConnectionError):
        return requests.get(url, timeout=30).ok


@dataclass
class Scene:
    federation: object
    browser: object
    console: str
    issuer: str

    @property
    def home(self):
        return self.federation.home("abc")

    def sign_in(self, user, console=None):
        # The provider's own page asks another host for a style sheet.
        page = self.browser.new_context().new_page()
        page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda route: route.abort())
        page.goto(console or self.console)
        page.get_by_role("link", name="Sign in with").click()
        page.get_by_role("button", name=user).first.click()
        page.wait_for_url(f"{console or self.console}/**")
        return page

    @contextmanager
    def asking(self):
        """The analyst's command, and its job's id once the site holds it."""
        (plan := self.federation.path / "plan.yaml").write_text(PLAN)
        command = "coxveil", "plan", "run", plan, "--epsilon", "1", "--json", "--home", self.federation.analyst_home
        before = self.held()
        with running(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as analyst:
            wait_until(lambda: self.held() - before or analyst.poll() is not None, self.federation.logs)
            assert analyst.poll() is None, analyst.communicate()
            yield analyst, (self.held() - before).pop()

    def held(self):
        with bookings_of(self.home) as bookings:
            return {job.id for job in bookings.in_state("held")}


@pytest.fixture(scope="module")
def scene(federation_factory):
    program, federation = chromium(), federation_factory(sites_hold_keys=True)
    edit_policy(federation.home("abc"), approval=True)
    (secret := federation.path / "client-secret").write_text("secret\n")
    ports = free_ports(2)
    issuer, console = (f"http://127.0.0.1:{port}" for port in ports)
    users = [f"--user-claims={json.dumps({'sub': user, 'groups': groups})}" for user, groups in GROUPS.items()]
    options = [
        *(f"--home={federation.home('abc').path}", f"--site=127.0.0.1:{federation.services['abc'].port}"),
        *(f"--listen=127.0.0.1:{ports[1]}", f"--issuer={issuer}", "--client-id=console"),
        *(f"--client-secret-file={secret}", "--approver-group=privacy", "--viewer-group=audit"),
    ]
    with ExitStack() as stack:
        stack.enter_context(running("oidc_provider_mock", "--port", ports[0], "--require-nonce=true", *users))
        stack.enter_context(running("coxveil", "console", *options))
        federation.start()
        wait_until(lambda: answers(issuer) and answers(console))
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=program, args=QUIET_FLAGS)
        stack.callback(browser.close)
        expect.set_options(timeout=30_000)
        yield Scene(federation, browser, console, issuer)


def post(page, job, token, verdict="approve"):
    """Send the decision form from this page, whether or not the page offers it. Returns the status."""
    script = """([path, form]) => {
        const element = Object.assign(document.createElement("form"), {method: "post", action: path});
        for (const [name, value] of Object.entries(form))
            element.append(Object.assign(document.createElement("input"), {name, value}));
        document.body.appendChild(element).submit();
    }"""
    with page.expect_navigation() as navigation:
        page.evaluate(script, [f"/requests/{job}", {"csrf_token": token, "verdict": verdict, "reason": "None"}])
    return navigation.value.status


def token_of(page):
    return page.locator("[name=csrf_token]").first.input_value()


def decisions(lines, job):
    events = (read_record(line, Entry, None)[0].event for line in lines)
    return [event for event in events if isinstance(event, Decision) and event.job == job]


def test_an_approver_reads_and_approves_by_keyboard_and_the_analyst_gets_the_result(scene):
    with scene.asking() as (analyst, _):
        page = scene.sign_in("olga")
        page.get_by_role("link", name="Patients by <b>risk</b>").press("Enter")
        for words in ("To size the next study.", "IPI, status, time", "It still holds", "ε = 1"):
            expect(page.get_by_role("main")).to_contain_text(words)
        page.get_by_text("Technical details").focus()
        page.keyboard.press("Tab")
        page.keyboard.type("Ethics vote 12")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text("You approved the request.")
        output, errors = analyst.communicate()
    assert analyst.returncode == 0, errors
    assert set(json.loads(output)["steps"]) == {"cohort", "curves"}

    page.get_by_role("link", name="Audit").click()
    for words in (
        "passes its check",
        "olga approved the request from analyst. Reason: Ethics vote 12",
        "Protected answer",
    ):
        expect(page.get_by_role("main")).to_contain_text(words)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    audit = verify(read_exports(download.value.path()), [scene.federation.study])
    assert audit.ok and 0 < audit.sites[0].epsilon <= 1
    page.emulate_media(media="print")
    expect(page.get_by_role("navigation")).to_be_hidden()
    assert page.pdf().startswith(b"%PDF")
    page.emulate_media(media="screen")
    page.evaluate("addEventListener('beforeprint', () => document.body.dataset.printed = 'yes')")
    page.get_by_role("button", name="Print").click()
    expect(page.locator("body")).to_have_attribute("data-printed", "yes")


def test_only_an_approver_decides_and_the_analyst_sees_why_she_denied(scene):
    with scene.asking() as (analyst, job):
        viewer = scene.sign_in("vera")
        viewer.goto(f"{scene.console}/requests/{job}")
        expect(viewer.get_by_text("Only an approver can decide")).to_be_visible()
        viewers_token = token_of(viewer)
        assert post(viewer, job, viewers_token) == 403

        stranger = scene.sign_in("sam")
        expect(stranger.get_by_role("alert")).to_contain_text("in no group")
        assert post(stranger, job, viewers_token) == 401

        approver = scene.sign_in("olga")
        assert [post(approver, job, forged) for forged in ("", viewers_token)] == [400, 400]
        assert job in scene.held()

        approver.goto(f"{scene.console}/requests/{job}")
        approver.get_by_label("Your reason").fill("The ethics vote does not cover IPI.")
        approver.get_by_role("button", name="Deny").click()
        _, errors = analyst.communicate()
    assert analyst.returncode == 1 and "The ethics vote does not cover IPI." in " ".join(errors.split())


@contextmanager
def second_console(scene, clock):
    """On the same site, with a clock that the test moves."""
    address = Address("127.0.0.1", *free_ports(1))
    provider = Provider(
        **{"issuer": scene.issuer, "client_id": "console", "client_secret": "secret", "scope": "openid profile"},
        **{"approvers": frozenset({"privacy"}), "viewers": frozenset(), "groups_claim": "groups"},
    )
    site = Address("127.0.0.1", scene.federation.services["abc"].port)
    settings = Settings(listen=address, url=f"http://{address}", site=site, session_seconds=60, provider=provider)
    server = make_server(*address, create_app(scene.home, settings, print, clock), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield settings.url
    finally:
        server.shutdown()


def test_an_expired_session_decides_nothing_and_two_officers_at_once_give_one_decision(scene):
    now = [0.0]
    with scene.asking() as (analyst, job), second_console(scene, lambda: now[0]) as other:
        late = scene.sign_in("omar", other)
        late.goto(f"{other}/requests/{job}")
        now[0] += 60
        late.get_by_role("button", name="Approve").click()
        expect(late.get_by_role("alert")).to_contain_text("Nothing was decided")
        assert job in scene.held()

        officers = {"approve": (scene.sign_in("olga"), scene.console), "deny": (scene.sign_in("omar", other), other)}
        forms = [
            {
                "url": f"{console}/requests/{job}",
                "data": {"csrf_token": token_of(page), "verdict": verdict, "reason": "At once"},
                "cookies": {cookie["name"]: cookie["value"] for cookie in page.context.cookies()},
            }
            for verdict, (page, console) in officers.items()
        ]
        together = threading.Barrier(2)

        def send(form):  # Playwright drives one page at a time, so the two sessions' forms go out from threads
            together.wait()
            return requests.post(**form, allow_redirects=False, timeout=60).status_code

        with ThreadPoolExecutor(2) as pool:
            statuses = list(pool.map(send, forms))
        assert sorted(statuses) == [303, 409]
        (decision,) = decisions(
            officers["approve"][0].request.get(f"{scene.console}/audit/export").text().splitlines()[1:], job
        )
        analyst.communicate()
    assert decision.approved == (statuses[0] == 303) == (analyst.returncode == 0)


def test_every_page_fits_a_narrow_screen_and_loads_only_from_the_console(scene):
    page, loaded, complaints = scene.sign_in("vera"), [], []
    page.set_viewport_size({"width": 320, "height": 640})
    page.on("request", lambda request: loaded.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    for name in PAGES:
        with page.expect_navigation():
            page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).press("Enter")
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, name
        if name == "Health":
            expect(page.get_by_text("All is well.")).to_be_visible()
    assert all(url.startswith(f"{scene.console}/") for url in loaded) and not complaints

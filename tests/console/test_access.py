"""Who gets in, and which settings are refused."""

import subprocess
import sys
from dataclasses import replace

import pytest
import requests
from click.testing import CliRunner

from coxveil.cli import main
from coxveil.operator.console.server import create_app
from coxveil.operator.console.settings import Provider, Settings
from coxveil.operator.console.sign_in import officer_of
from coxveil.operator.serving.local_broker import free_ports
from coxveil.party.home import Home

PROVIDER = Provider(
    **{"issuer": "", "client_id": "", "client_secret": "", "scope": "", "groups_claim": "groups"},
    approvers=frozenset({"privacy"}),
    viewers=frozenset({"audit"}),
)


def test_a_stranger_sees_no_page_and_decides_nothing(hospital, stranger):
    job, token = hospital.ask(), stranger.token("/sign-in")
    routes = [rule for rule in stranger.app.url_map.iter_rules() if not rule.rule.startswith(("/sign-in", "/static"))]
    assert len(routes) > 10
    for rule in routes:
        path = rule.rule.replace("<job>", job)
        if "GET" in rule.methods:
            assert stranger.client.get(path).location == "/sign-in"
        else:
            assert stranger.client.post(path, data={"csrf_token": token, "verdict": "approve"}).status_code == 401
    assert hospital.state(job) == "held"


def test_a_link_works_once_and_not_for_long(stranger):
    first, other = stranger.link, stranger.app.test_client()
    assert [other.get(path).status_code for path in ("/sign-in/link", "/sign-in/link?token=é", first)] == [
        403,
        403,
        303,
    ]
    assert stranger.client.get(first).status_code == 403
    for _ in range(2):
        stranger.client.post("/sign-in/link", data={"csrf_token": stranger.token("/sign-in")})
    assert len(stranger.printed) == 2 and stranger.link != first
    stranger.now += 15 * 60
    assert stranger.client.get(stranger.link).status_code == 403


def test_a_session_ends_with_its_time(hospital, officer):
    job, form = hospital.ask(), {"csrf_token": officer.token(), "verdict": "approve"}
    officer.now += 1800
    assert officer.client.post(f"/requests/{job}", data=form).status_code == 401
    assert hospital.state(job) == "held" and "session has ended" in officer.text("/sign-in")


def test_signing_out_ends_a_copied_cookie_too(officer):
    name = officer.app.config["SESSION_COOKIE_NAME"]
    cookie = officer.client.get_cookie(name)
    assert cookie.http_only and cookie.same_site == "Lax"
    officer.post("/sign-out")
    officer.client.set_cookie(name, cookie.value)
    assert officer.client.get("/budget").location == "/sign-in"


def test_a_form_needs_the_token_of_its_own_session(hospital, officer, stranger):
    job = hospital.ask()
    officer.token()
    for token in ("", stranger.token("/sign-in")):
        refused = officer.client.post(f"/requests/{job}", data={"csrf_token": token, "verdict": "approve"})
        assert refused.status_code == 400 and "Nothing was decided" in refused.text
    assert hospital.state(job) == "held"


def test_another_host_name_gets_no_page(officer):
    answer = officer.client.get("/sign-in", headers={"Host": "elsewhere.example"})
    assert (answer.status_code, answer.text) == (400, "Open the console at http://127.0.0.1:8470\n")


@pytest.mark.parametrize(
    ("groups", "may_decide"),
    [
        (["privacy", "audit"], True),
        ("privacy", True),
        (["audit"], False),
        ("privacy-fans", None),
        (None, None),
        ([{}], None),
    ],
)
def test_the_role_follows_from_whole_group_names(groups, may_decide):
    officer = officer_of({"sub": "7", "name": "Kim", "groups": groups}, PROVIDER)
    assert (officer and (officer.person, officer.may_decide)) == (
        None if may_decide is None else ("Kim (7)", may_decide)
    )


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--listen 0.0.0.0:8470", "only on loopback"),
        ("--url https://console.example", "must be on loopback"),
        ("--container --listen 0.0.0.0:8470", "Give --url"),
        ("--url http://console.example", "https://"),
        ("--url http://127.0.0.1:8470/console", "no path"),
        ("--listen [::1]:8470", "Give --url with a name"),
        ("--issuer http://login.example", "https://"),
        ("--issuer https://login.example", "needs --client-id"),
        ("--approver-group privacy", "Name it with --issuer"),
    ],
)
def test_settings_that_would_expose_it_are_refused(tmp_path, monkeypatch, arguments, complaint):
    monkeypatch.setattr("coxveil.operator.console.server.serve", lambda *_: None)
    Home(tmp_path).create("abc", "site")
    result = CliRunner().invoke(main, ["console", "--home", str(tmp_path), *arguments.split()])
    assert result.exit_code == 1 and complaint in result.output


def test_help_imports_no_web_framework():
    script = (
        "import sys; from coxveil.cli import main\n"
        "for words in ([], ['console'], ['fit']): main([*words, '--help'], standalone_mode=False)\n"
        "sys.exit(bool({'flask', 'authlib', 'waitress'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_the_command_prints_a_link_that_works_and_stops_cleanly(hospital, service_address):
    options = f"--home={hospital.home.path}", f"--listen=127.0.0.1:{free_ports(1)[0]}", f"--site={service_address}"
    command = [sys.executable, "-m", "coxveil", "console", "--officer=kim", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as console:
        try:
            _, link, _ = (console.stdout.readline().strip() for _ in range(3))
            assert "No request is waiting" in requests.get(link, timeout=60).text
        finally:
            console.terminate()
    assert console.returncode == 0


def test_a_silent_provider_or_a_made_up_callback_signs_nobody_in(hospital, service_address):
    provider = replace(PROVIDER, issuer=f"http://127.0.0.1:{free_ports(1)[0]}", client_id="console", scope="openid")
    url = "https://console.example"
    settings = Settings(listen=service_address, url=url, site=service_address, session_seconds=60, provider=provider)
    client = create_app(hospital.home, settings, pytest.fail).test_client()
    paths = "/sign-in/provider", "/sign-in/callback?code=1&state=2", "/sign-in/callback", "/sign-in/link?token=", "/"
    assert [client.get(path, base_url=url).status_code for path in paths] == [502, 403, 403, 404, 302]
    assert client.application.config["SESSION_COOKIE_SECURE"]

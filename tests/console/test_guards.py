"""Each guard of the consoles, tried by the party that it stops."""

import json
from http.server import BaseHTTPRequestHandler

import pytest
from browsers import wait_until
from consoles import session

from services import serve

MARKUP = "<img src=x id=planted>'\"</svg></pre></textarea><b id=planted>"


def test_markup_in_any_name_stays_text(cluster, person):
    label = json.dumps(MARKUP)
    task = f"""name = "markup"
        schedule = "manual"
        max_clients = 100
        privacy = {{ min_participants = 3, max_dropout = 0.5, exact = true }}
        metrics = [
            {{ name = "yes", type = "count" }},
            {{ name = {label}, column = "arm", type = "histogram", categories = [{label}, "b"] }},
            {{ name = "by", type = "breakdown", of = "yes", by = {label} }},
        ]"""
    (cluster.folder / "markup.toml").write_text(task)
    cluster.heli("population create markup --allow-exact --min-participants 3")
    cluster.heli("task create markup.toml --population markup")
    cluster.report("markup", "markup", "yes,arm\n1,b\n0,b\n1,b\n")
    cluster.heli("round close markup --population markup")
    results = cluster.heli("token create results --population markup --holder", MARKUP)
    cluster.apply("marked", "--max-epsilon", "2", "--note", MARKUP, invitee=MARKUP)
    cluster.heli("invitation create", MARKUP)

    def stays_text(path):
        person.visit(path)
        shown = person.driver.execute_script(
            "return document.body.textContent + document.querySelector('input')?.value"
        )
        assert "id=planted>" in shown, path
        assert not person.find_all("#planted, main img"), path

    person.sign_in(cluster.aggregator, cluster.operator_token, results)
    for page in ["tokens", "changes", "editor?after=markup"]:
        stays_text(f"/populations/markup/{page}")
    for tab in ["", "/definition", f"/compare?between=groups&baseline=b&variant={MARKUP}"]:
        stays_text(f"/populations/markup/tasks/markup{tab}")
    stays_text(f"/populations?search={MARKUP}")
    person.visit("/populations/markup/editor?after=markup")
    person.type("clients", "50")
    wait_until(lambda: "50 clients" in person.text("#preview"))
    assert MARKUP in person.text("#preview")
    assert not person.find_all("#planted")

    person.sign_in(cluster.decryptor, cluster.decryptor_token)
    for path in ["/applications", "/invitations", "/changes"]:
        stays_text(path)
    person.visit("/applications")
    person.press("Decline")


def test_the_policy_would_stop_markup_that_got_through(cluster, person):
    person.sign_in(cluster.aggregator, cluster.operator_token)
    violations = person.driver.execute_script(
        """const seen = new Set();
        document.addEventListener("securitypolicyviolation", (e) => seen.add(e.effectiveDirective));
        document.body.innerHTML = `<img src="${arguments[0]}/static/icon.svg" onerror="ran = true">
            <p style="color: red">`;
        return new Promise((done) => {
            const check = () => (seen.size < 3 ? setTimeout(check, 20) : done([...seen].sort()));
            check();
        });""",
        cluster.decryptor,
    )
    assert violations == ["img-src", "script-src-attr", "style-src-attr"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_another_site_cannot_make_a_change(cluster, person, host):
    """The first host is the console's own, so the browser sends the cookie along."""
    target = f"{cluster.aggregator}/populations/dev/tokens"

    class Forgery(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            page = f"""<iframe src="{target}"></iframe>
                <form method=post action="{target}">
                <input name=holder value=forged><input name=scope value=2><button>Go</button>"""
            self.wfile.write(page.encode())

    site = serve(Forgery)
    person.sign_in(cluster.aggregator, cluster.operator_token)
    person.driver.get(f"http://{host}:{site.server_port}")
    person.driver.execute_script(
        """const body = new URLSearchParams(new FormData(document.forms[0]));
        const options = { method: "POST", body, mode: "no-cors", credentials: "include" };
        return fetch(arguments[0], options).then(() => 0, () => 0)""",
        target,
    )
    person.driver.switch_to.frame(0)
    assert not person.find_all("[name=holder]")
    person.driver.switch_to.default_content()
    person.press("Go")
    site.shutdown()
    assert "did not come from one of this console's pages" in person.text()
    assert "forged" not in cluster.heli("token list")


def test_a_browser_without_fetch_metadata_is_judged_by_its_origin(cluster):
    client = session(cluster.aggregator, cluster.operator_token)
    url = f"{cluster.aggregator}/populations/dev/tokens"
    for origin in [None, "null", cluster.decryptor, f"{cluster.aggregator}.example.org"]:
        form = {"holder": "forged", "scope": 2}
        assert client.post(url, form, headers={"Origin": origin}).status_code == 403
    assert client.post(url, {"holder": "real", "scope": 2}).status_code == 200


def test_a_sign_in_leads_to_no_other_site(cluster):
    client = session(cluster.aggregator)
    for back in ["//example.org", "https://example.org", "/\\example.org", "/populations/\n"]:
        form = {"token": cluster.operator_token, "back": back}
        answer = client.post(f"{cluster.aggregator}/sign-in", form, allow_redirects=False)
        assert answer.headers["Location"] == "/populations"


TASK = "/populations/dev/tasks/example-health"
API = "/api/v1" + TASK
# Each request, and the tokens that may make it. What is posted changes nothing, whoever sends it.
REACH = {
    "GET /populations": "operator",
    "GET /changes": "operator",
    "GET /populations/dev/tokens": "operator",
    "POST /populations/dev/tokens/999/revoke": "operator",
    "POST /populations/dev/tokens/999/rotate": "operator",
    "GET /populations/dev/changes": "operator admin",
    "GET /populations/dev/editor": "operator admin",
    "POST /populations/dev/editor": "operator admin",
    "POST /populations/dev/editor/preview": "operator admin",
    "GET /populations/dev/connect": "operator admin",
    f"POST {TASK}/rounds/1/close": "operator admin",
    f"POST {TASK}/rounds/1/abandon": "operator admin",
    f"POST {TASK}/end": "",
    "POST /populations/dev/tokens": "",
    "GET /populations/dev": "operator admin results",
    f"GET {TASK}/rounds": "operator admin results",
    f"GET {TASK}/definition": "operator admin results",
    "GET /api/v1/populations/dev/tasks": "operator admin results",
    f"GET {API}/rounds": "operator admin results",
    f"GET {TASK}": "results",
    f"GET {TASK}/compare": "results",
    f"GET {API}/results": "results",
    f"GET {API}/results/1": "results",
    f"GET {API}/figures": "results",
    f"GET {API}/comparison?between=groups&baseline=a&variant=b": "results",
}


def test_each_token_reaches_its_own_pages_and_no_other(cluster):
    cluster.heli("population create neighbour")
    tokens = {
        "operator": cluster.operator_token,
        "admin": cluster.token("admin", "dev"),
        "results": cluster.results_token,
        "stranger": cluster.token("admin", "neighbour"),
        "outsider": cluster.token("results", "neighbour"),
        "nobody": None,
    }
    for holder, token in tokens.items():
        client = session(cluster.aggregator, *filter(None, [token]))
        for request, allowed in REACH.items():
            # These two would change something, so only those who may not send them try.
            if not allowed and holder in ["operator", "admin"]:
                continue
            method, path = request.split()
            headers = {"Authorization": f"Bearer {token}"} if path.startswith("/api") else {}
            form = {"holder": "x", "scope": 1} if method == "POST" else None
            answer = client.request(
                method, cluster.aggregator + path, data=form, headers=headers, allow_redirects=False
            )
            is_stopped = answer.status_code in [401, 403]
            is_stopped |= answer.headers.get("Location") == "/sign-in"
            assert is_stopped == (holder not in allowed.split()), (holder, request, answer.text)
            assert answer.status_code < 500

    # One population's results token gives the operator no other's. The API takes no cookie.
    client = session(cluster.aggregator, tokens["operator"], tokens["outsider"])
    assert client.get(cluster.aggregator + TASK).status_code == 403
    assert client.get(f"{cluster.aggregator}{API}/rounds").status_code == 401


def test_only_its_operator_signs_in_to_a_decryptor(cluster):
    client = session(cluster.decryptor)
    for token in [cluster.token("release", "dev"), cluster.operator_token, cluster.results_token]:
        assert client.post(f"{cluster.decryptor}/sign-in", {"token": token}).status_code in [
            401,
            403,
        ]
    for path in ["/applications", "/invitations", "/populations/dev", "/populations/dev/ledger"]:
        assert client.get(cluster.decryptor + path).url.endswith("/sign-in")

//! Visits the aggregator's console over TLS, with no real browser.

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, RequestBuilder, Response};

use super::World;

pub(crate) fn browser(world: &World) -> Client {
    let roots = Certificate::from_pem_bundle(
        world.config.aggregator.tls_roots.as_ref().unwrap().as_bytes(),
    );
    Client::builder()
        .no_proxy()
        .redirect(Policy::none())
        .tls_certs_only(roots.unwrap())
        .build()
        .unwrap()
}

pub(crate) fn post(world: &World, path: &str, form: String) -> RequestBuilder {
    let url = &world.config.aggregator.url;
    let request = browser(world).post(format!("{url}{path}")).header("origin", url);
    request.header("content-type", "application/x-www-form-urlencoded").body(form)
}

/// Returns the cookie.
pub(crate) async fn sign_in(world: &World, token: &str) -> String {
    let answer = post(world, "/sign-in", format!("token={token}")).send().await.unwrap();
    let cookie = answer.headers()["set-cookie"].to_str().unwrap();
    for part in ["__Host-", "HttpOnly", "SameSite=Strict", "Secure"] {
        assert!(cookie.contains(part), "{cookie}");
    }
    cookie.split(';').next().unwrap().into()
}

pub(crate) async fn visit(world: &World, path: &str, cookie: &str) -> Response {
    let page = browser(world).get(format!("{}{path}", world.config.aggregator.url));
    page.header("cookie", cookie).send().await.unwrap()
}

//! The cookie that holds a sign-in's secret.

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HeaderName, SET_COOKIE};
use cookie::{Cookie, SameSite};
use heli_service::{Link, Node, SignIn};

/// The sign-in that a request names, which may have ended.
pub(crate) fn read(node: &Node, headers: &HeaderMap) -> Option<SignIn> {
    let own = cookie(node, String::new());
    let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
    let sent =
        lines.flat_map(Cookie::split_parse).flatten().find(|sent| sent.name() == own.name())?;
    SignIn::from_cookie(sent.value())
}

/// The header that stores a sign-in until the browser closes.
pub(crate) fn set(node: &Node, sign_in: &SignIn) -> [(HeaderName, String); 1] {
    [(SET_COOKIE, cookie(node, sign_in.to_cookie()).to_string())]
}

/// The header that deletes the cookie.
pub(crate) fn remove(node: &Node) -> [(HeaderName, String); 1] {
    let mut cookie = cookie(node, String::new());
    cookie.make_removal();
    [(SET_COOKIE, cookie.to_string())]
}

/// A browser shares cookies among a host's ports, so each kind of server has its own name.
fn cookie(node: &Node, value: String) -> Cookie<'static> {
    let is_secure = !node.config.allows_plaintext(Link::Console);
    // With this prefix, neither a sibling domain nor a page without TLS can plant the cookie.
    let prefix = if is_secure { "__Host-" } else { "" };
    let name = format!("{prefix}heli-{}", node.role.service());
    Cookie::build((name, value))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(is_secure)
        .build()
}

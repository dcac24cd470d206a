//! The defences that every page has against other sites.

use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::problem::Problem;

const HEADERS: [(&str, &str); 6] = [
    // A page loads only this server's files, runs no inline code, and cannot be framed.
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, a browser would send `Origin: null` with the console's own forms.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // Results and new tokens must not stay on a disk, or come back after a sign-out.
    ("cache-control", "no-store"),
];

/// Refuses a change that another site asks for, and puts the headers on every answer.
pub(crate) async fn guard(request: Request, next: Next) -> Response {
    // The JSON API changes nothing, and takes no cookie.
    let can_change = !request.method().is_safe() && !request.uri().path().starts_with("/api/");
    let mut response = if can_change && !is_from_own_page(&request) {
        let message =
            "That request did not come from one of this console's pages, so nothing was changed.";
        Problem::new(StatusCode::FORBIDDEN, message).into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// No page can set either header. Browsers send the first since 2023, and only to HTTPS and loopback addresses.
fn is_from_own_page(request: &Request) -> bool {
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    if let Some(site) = header("sec-fetch-site") {
        return site == "same-origin";
    }
    let host = request.uri().authority().map(|authority| authority.as_str()).or(header("host"));
    let origin = header("origin").and_then(|origin| origin.split_once("://"));
    origin.is_some_and(|(_, origin_host)| Some(origin_host) == host)
}

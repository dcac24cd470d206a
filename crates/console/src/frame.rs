//! The HTML around every page.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

/// A whole page. `bar` follows the logo, and `below` is the second line of the header.
pub(crate) fn frame(title: &str, bar: &Markup, below: &Markup, main: &Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Heli" }
                link rel="stylesheet" href="/static/console.css";
                link rel="icon" href="/static/icon.svg";
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header {
                    .bar { a.logo href="/" { img src="/static/icon.svg" alt=""; "Heli" } (bar) }
                    (below)
                }
                main #main { h1 { (title) } (main) }
            }
        }
    };
    Html(page.into_string()).into_response()
}

/// A page with no menu, for a visitor who may not be signed in.
pub(crate) fn bare(title: &str, main: &Markup) -> Response {
    frame(title, &html! {}, &html! {}, main)
}

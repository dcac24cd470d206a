//! Who is looking at a page, and what that visitor's tokens reach.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use heli_api::methods::Call;
use heli_api::proto::{DescribeTokenRequest, ListPopulationsRequest, Population, Scope};
use heli_api::{Authorized, Bearer, Reason, Refusal, call_as};
use heli_service::Loopback;
use heli_task::Name;
use maud::{Markup, html};

use crate::menu::{Item, Menu, Need};
use crate::problem::Problem;
use crate::{cookies, frame, parts};

/// A browser with a sign-in, whose tokens were valid when its request came.
pub struct Visitor {
    /// The way to the server that serves the page.
    pub loopback: Loopback,
    /// The operator's token, or an admin token.
    manager: Option<Held>,
    /// A results token. No other reads results, so the operator needs one too.
    reader: Option<Held>,
    menu: &'static Menu,
    path: String,
}

struct Held {
    token: String,
    /// It is empty for the operator's token.
    population: String,
    name: String,
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Response> {
        let visitor = Self::of(request).await.map_err(IntoResponse::into_response)?;
        if visitor.tokens().is_empty() {
            return Err(Redirect::to("/sign-in").into_response());
        }
        Ok(visitor)
    }
}

impl Visitor {
    /// The sender of a request, who may have no token.
    pub(crate) async fn of(request: &Parts) -> Result<Self, Problem> {
        let (Some(loopback), Some(menu)) =
            (request.extensions.get::<Loopback>(), request.extensions.get())
        else {
            return Err(Problem::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "The page went round its server.",
            ));
        };
        let path = request.uri.path().to_owned();
        let mut visitor =
            Self { loopback: loopback.clone(), manager: None, reader: None, menu: *menu, path };
        let Some(sign_in) = cookies::read(loopback.node(), &request.headers) else {
            return Ok(visitor);
        };
        for token in sign_in.tokens(loopback.node()).await?.unwrap_or_default() {
            match visitor.add(token).await {
                // It has expired or been revoked since the sign-in.
                Err(refusal) if refusal.reason == Reason::InvalidToken => {}
                outcome => outcome?,
            }
        }
        Ok(visitor)
    }

    /// Checks a token, and holds it in place of any of its kind, or of another population.
    pub(crate) async fn add(&mut self, token: String) -> Result<(), Refusal> {
        let found = call_as(self.caller(&token)?, DescribeTokenRequest {}).await?.into_inner();
        let (own, other) = match found.scope() {
            Scope::Results => (&mut self.reader, &mut self.manager),
            _ => (&mut self.manager, &mut self.reader),
        };
        let is_either_operator =
            |other: &Held| other.population.is_empty() || found.population.is_empty();
        other.take_if(|other| other.population != found.population && !is_either_operator(other));
        *own = Some(Held { token, population: found.population, name: found.name });
        Ok(())
    }

    pub(crate) fn tokens(&self) -> Vec<&str> {
        self.manager.iter().chain(&self.reader).map(|held| held.token.as_str()).collect()
    }

    /// The results token of `population`, if the visitor has one.
    pub fn results_token(&self, population: &Name) -> Option<&str> {
        let reader = self.reader.as_ref().filter(|held| held.population == population.as_str());
        reader.map(|held| held.token.as_str())
    }

    /// Whether the visitor has the kind of token that is needed.
    pub fn has(&self, need: Need) -> bool {
        match need {
            Need::AnyToken => true,
            Need::Admin => self.manager.is_some(),
            Need::Operator => self.manager.as_ref().is_some_and(|held| held.population.is_empty()),
        }
    }

    /// The token for any call but one for results. A reader's is sent too, and the server refuses it where it must.
    pub fn main_token(&self) -> &str {
        self.tokens().first().copied().unwrap_or_default()
    }

    /// Calls the server, with the visitor's main token.
    pub async fn call<C: Call>(&self, request: C) -> Result<C::Response, Refusal> {
        Ok(call_as(self.caller(self.main_token())?, request).await?.into_inner())
    }

    /// Fetches a population, which needs its admin token or the operator's.
    pub async fn population(&self, name: &Name) -> Result<Population, Refusal> {
        let request = ListPopulationsRequest { name: name.to_string(), ..Default::default() };
        Ok(self.call(request).await?.populations.pop().unwrap_or_default())
    }

    fn caller(&self, token: &str) -> Result<Authorized, Refusal> {
        Ok(Authorized::new(self.loopback.transport(), Bearer::new(token)?))
    }

    /// The path of the visitor's first page.
    pub(crate) fn home(&self) -> String {
        match self.manager.as_ref().or(self.reader.as_ref()) {
            Some(held) if !held.population.is_empty() => {
                format!("/populations/{}", held.population)
            }
            _ => self.menu.server[0].path.into(),
        }
    }

    /// A page with the visitor's menu, and with that of the `population` that it is about.
    pub fn page(&self, population: Option<&Name>, title: &str, main: &Markup) -> Response {
        let names =
            Vec::from_iter(self.manager.iter().chain(&self.reader).map(|held| held.name.as_str()));
        let bar = html! {
            span.role { (self.loopback.node().role.service()) }
            nav aria-label="Server" { (self.links("", self.menu.server)) }
            form.who method="post" action="/sign-out" {
                bdi { (names.join(", ")) }
                button.quiet { "Sign out" }
            }
        };
        let below = html! {
            @if let Some(name) = population {
                nav.tabs aria-label="Population" {
                    strong { (name) }
                    (self.links(&format!("/populations/{name}"), self.menu.population))
                }
            }
        };
        frame::frame(title, &bar, &below, main)
    }

    fn links(&self, prefix: &str, items: &[Item]) -> Markup {
        let shown = items.iter().filter(|item| self.has(item.need));
        let links =
            Vec::from_iter(shown.map(|item| (item.label, format!("{prefix}{}", item.path))));
        let within = links.iter().map(|(_, path)| path).filter(|path| self.path.starts_with(*path));
        parts::links(&links, within.max_by_key(|path| path.len()).map_or("", String::as_str))
    }
}

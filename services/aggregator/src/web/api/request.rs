//! What every request to the JSON API has, and how one is refused.

use axum::extract::{Extension, FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Json, RequestPartsExt};
use heli_admin::Admin;
use heli_api::proto::DescribeTokenRequest;
use heli_api::{Reason, Role};
use heli_console::Problem;
use heli_service::Loopback;
use heli_task::Name;
use serde::Deserialize;
use serde_json::json;

use crate::web::client;
use crate::web::selection::Selection;

/// A request with a valid token. It takes no cookie, so another site cannot send it for a visitor.
pub(super) struct Call {
    pub(super) admin: Admin,
    pub(super) path: Names,
    pub(super) selection: Selection,
    pub(super) before: Option<Name>,
    /// Each name and value of the query.
    fields: Vec<(String, String)>,
}

#[derive(Deserialize)]
pub(super) struct Names {
    population: Name,
    task: Option<Name>,
    pub(super) round: Option<Name>,
}

#[derive(Deserialize)]
struct Paging {
    before: Option<Name>,
}

impl Call {
    /// Refuses a parameter that is not `known`, or is empty. To ignore it would give other rounds than were meant.
    pub(super) fn allow_only(&self, known: &[&str]) -> Result<(), Problem> {
        for (name, value) in &self.fields {
            if !known.contains(&name.as_str()) {
                return Err(Problem::invalid(name, "this path has no such parameter"));
            }
            if value.is_empty() {
                return Err(Problem::invalid(name, "it is empty"));
            }
        }
        Ok(())
    }

    pub(super) fn task(&self) -> Result<&Name, Problem> {
        self.path.task.as_ref().ok_or_else(|| Problem::invalid("path", "it names no task"))
    }
}

impl<S: Sync> FromRequestParts<S> for Call {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Failure> {
        let token = bearer_token(request)?;
        let Extension(loopback) =
            request.extract::<Extension<Loopback>>().await.map_err(anyhow::Error::new)?;
        let Path(path) = request
            .extract::<Path<Names>>()
            .await
            .map_err(|error| Problem::invalid("path", error))?;
        let admin = client(&loopback, &path.population, &token, Some(&token));
        admin.call(Role::Aggregator, DescribeTokenRequest {}).await?;

        let invalid = |error| Problem::invalid("query", error);
        let Query(fields) = Query::try_from_uri(&request.uri).map_err(invalid)?;
        let Query(selection) = Query::try_from_uri(&request.uri).map_err(invalid)?;
        let Query(Paging { before }) = Query::try_from_uri(&request.uri).map_err(invalid)?;
        Ok(Self { admin, path, selection, before, fields })
    }
}

fn bearer_token(request: &Parts) -> Result<String, Problem> {
    let header = request.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    match header.and_then(|header| header.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.to_owned()),
        _ => Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "send a results token, as `Authorization: Bearer TOKEN`",
        )),
    }
}

/// A problem, as JSON.
pub(super) struct Failure(pub(super) Problem);

impl<E: Into<Problem>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Problem { status, reason, message } = self.0;
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, Json(json!({ "reason": reason.map(Reason::name), "message": message })))
            .into_response()
    }
}

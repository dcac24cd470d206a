//! Why a page or a JSON answer could not be made.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use heli_api::{Reason, Refusal};
use maud::html;
use tonic::Code;

use crate::frame;

/// An HTTP status, with the cause for people.
pub struct Problem {
    /// The status of the answer.
    pub status: StatusCode,
    /// The reason, if the server refused a call.
    pub reason: Option<Reason>,
    /// What went wrong.
    pub message: String,
}

impl Problem {
    /// A problem that is not the refusal of a call.
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, reason: None, message: message.into() }
    }

    /// The problem with a field of a form or a query.
    pub fn invalid(field: &str, cause: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format!("{field}: {cause}"))
    }
}

impl From<Refusal> for Problem {
    fn from(Refusal { reason, message, .. }: Refusal) -> Self {
        let status = match reason.code() {
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::FailedPrecondition => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, reason: Some(reason), message }
    }
}

impl From<heli_service::Error> for Problem {
    fn from(error: heli_service::Error) -> Self {
        Refusal::from(error).into()
    }
}

/// Any error but a refusal means that the question was well formed, and does not fit the data.
impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast_ref::<Refusal>() {
            Some(refusal) => refusal.clone().into(),
            None => Self::new(StatusCode::CONFLICT, format!("{error:#}")),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let main = html! {
            p.alert role="alert" { (self.message) }
            p { a href="/" { "Go to the start" } }
        };
        let page = frame::bare(self.status.canonical_reason().unwrap_or("Error"), &main);
        (self.status, page).into_response()
    }
}

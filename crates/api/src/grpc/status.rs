//! A [`Refusal`] as a gRPC status, and back.

use std::collections::HashMap;
use std::error::Error;
use std::iter;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{Reason, Refusal};

const DOMAIN: &str = "heli";
const NEEDED: &str = "needed";

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let needed = refusal.needed.map(|needed| (NEEDED.to_owned(), needed.to_string()));
        let mut details = ErrorDetails::with_error_info(
            refusal.reason.name(),
            DOMAIN,
            HashMap::from_iter(needed),
        );
        if refusal.retry_after.is_some() {
            details.set_retry_info(refusal.retry_after);
        }
        Self::with_error_details(refusal.reason.code(), refusal.message, details)
    }
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        let details = status.get_error_details();
        let Some(info) = details.error_info().filter(|info| info.domain == DOMAIN) else {
            return from_transport(&status);
        };
        Self {
            reason: Reason::from_name(&info.reason).unwrap_or_default(),
            message: status.message().to_owned(),
            retry_after: details.retry_info().and_then(|retry| retry.retry_delay),
            needed: info.metadata.get(NEEDED).and_then(|needed| needed.parse().ok()),
        }
    }
}

/// A status without Heli's details comes from the connection, a proxy or the gRPC library.
fn from_transport(status: &Status) -> Refusal {
    // The library reads a proxy's error page as a message, and ends its complaint with the page's status.
    if let Some((_, http_status)) = status.message().split_once("response with status: ") {
        return from_proxy(http_status);
    }
    let reason = match status.code() {
        Code::OutOfRange => Reason::TooLarge,
        Code::Unimplemented | Code::Unauthenticated | Code::PermissionDenied => Reason::Unspecified,
        _ => Reason::Unavailable,
    };
    let message = match iter::successors(status.source(), |error| (*error).source()).last() {
        Some(cause) if status.message().contains(&cause.to_string()) => status.message().to_owned(),
        Some(cause) => format!("{}: {cause}", status.message()),
        None => format!("{}: {}", status.code(), status.message()),
    };
    Refusal::new(reason, message)
}

/// `http_status` is as in `413 Payload Too Large`.
fn from_proxy(http_status: &str) -> Refusal {
    let message = format!("a proxy in front of the server answered with HTTP {http_status}");
    if http_status.starts_with("413") {
        // Sending it again at once would not help. It is not final either, since the limit can be raised.
        let message = format!("{message}; its operator must raise its limit on a request's size");
        return Refusal::new(Reason::Unspecified, message);
    }
    Refusal::new(Reason::Unavailable, message)
}

impl Reason {
    /// The gRPC code of a call that is refused for this reason.
    pub fn code(self) -> Code {
        use Reason::*;
        match self {
            Unspecified | Internal => Code::Internal,
            Unavailable | NeedsRecovery => Code::Unavailable,
            Forbidden | ClientRevoked | MemberBarred | StreamsNotServed => Code::PermissionDenied,
            InvalidRequest | TooLarge | InvalidTicket | MalformedReport | InvalidProof
            | InvalidTask | UnassignedSlot | RepeatedIdentity | WrongRecord | MalformedKey => {
                Code::InvalidArgument
            }
            Overloaded | RateLimited | QuotaExceeded | RoundFull | TooManyRounds => {
                Code::ResourceExhausted
            }
            InvalidToken | CertificateRequired | InvalidCredential | WrongAudience
            | InvalidSignature | InvalidSeal | InvalidInvitation => Code::Unauthenticated,
            UnknownPopulation | UnknownToken | UnknownTask | UnknownRound | UnknownApplication => {
                Code::NotFound
            }
            NameTaken | SlotTaken | DuplicateReport | AlreadyReleased | AlreadyCommitted
            | AlreadyQueried => Code::AlreadyExists,
            RoundNotStarted | RoundNotEnded | RoundBarred | TaskEnded | NotEnrolled | Excluded
            | RoundClosing | RoundClosed | BelowFloor | TooFewParticipants | NotPublished
            | TooHeavy | NotCommitted | LogForked | NotAudited | LeftOut | StageOver
            | OverlappingSet | RoundExpired | NoRoundsLeft | OverBudget | RoundFailed
            | NoStream | WindowExpired | TaskHalted | NoTerms => Code::FailedPrecondition,
        }
    }
}

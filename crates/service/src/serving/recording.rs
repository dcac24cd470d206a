//! Keeps the record of changes, around the calls that make them.

use axum::http::{Extensions, HeaderMap};
use heli_api::Refusal;
use heli_api::methods::Method;
use heli_api::proto::Change;
use tonic::{Code, Status};

use super::Origin;
use crate::store::changes as store;
use crate::{Error, Grant, Node, changes};

/// In the extensions of a call that the console makes. No caller outside the process can set it.
#[derive(Clone, Copy)]
pub(super) struct FromConsole;

/// The row of a change that is being tried.
pub(super) struct Recording(i64);

impl Recording {
    /// Records what a call would change, if anything. That comes first, so that no change goes unrecorded.
    pub(super) async fn begin(
        node: &Node,
        method: &Method,
        message: &[u8],
        call: &Extensions,
    ) -> Result<Option<Self>, Error> {
        let (Some(grant), Some(origin)) = (call.get::<Grant>(), call.get::<Origin>()) else {
            return Ok(None);
        };
        let Some((population, what)) = changes::describe(method, message) else { return Ok(None) };
        // A tenant must not write into another's record.
        grant.check_name(&population)?;
        let change = Change {
            time: node.clock.unix_seconds(),
            population: changes::short(&population),
            who: grant.token_name(),
            address: origin.client.to_string(),
            is_from_console: call.get::<FromConsole>().is_some(),
            what,
            ..Change::default()
        };
        Ok(Some(Self(store::insert(&node.pool(), &change).await?)))
    }

    /// Notes how the call ended. If that is unknown, or cannot be noted, the row says that it may have taken effect.
    pub(super) async fn end(self, node: &Node, response: &HeaderMap) {
        let failure = Status::from_header_map(response);
        let noted = match failure.filter(|status| status.code() != Code::Ok).map(Refusal::from) {
            None => store::mark_done(&node.pool(), self.0).await,
            Some(refusal) if refusal.is_transient() => Ok(()),
            Some(_) => store::delete(&node.pool(), self.0).await,
        };
        if let Err(error) = noted {
            tracing::warn!(%error, "cannot record how a change ended");
        }
    }
}

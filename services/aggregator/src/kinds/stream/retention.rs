//! Drops the readings of old windows, each window whole.

use std::sync::Arc;
use std::time::Duration;

use heli_service::{Background, Error, Node};
use heli_task::Span;

use super::store;

const PAUSE: Duration = Duration::from_secs(5);

pub(super) fn spawn(node: &Arc<Node>, retention: Span, background: &Background) {
    let node = node.clone();
    background.repeat("dropping old readings", PAUSE, move || purge(node.clone(), retention));
}

async fn purge(node: Arc<Node>, retention: Span) -> Result<(), Error> {
    if !node.clock.is_sure_of(retention.0) {
        return Ok(());
    }
    let before = node.clock.unix_seconds().saturating_sub(retention.0) as i64;
    while let Some((task, window)) = store::purge_window(&node.pool(), before).await? {
        tracing::info!(task, window, "purged a window's readings");
    }
    Ok(())
}

pub(crate) mod bootstrap;
pub(crate) mod credential;
pub(crate) mod demo;
pub(crate) mod dev;
pub(crate) mod population;
pub(crate) mod result;
pub(crate) mod round;
pub(crate) mod serve;
pub(crate) mod submit;
pub(crate) mod task;
pub(crate) mod token;

use tokio::signal::unix::{SignalKind, signal};

/// Catches Ctrl-C, SIGTERM and SIGHUP from now on, and completes at the first of them.
fn interruption() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate, mut hangup) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    );
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

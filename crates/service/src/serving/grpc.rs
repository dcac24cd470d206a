//! Runs HTTP/2 on a listener's connections. tonic's own server would put several boxed layers in
//! front of the gate, which cost more than refusing a call does.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::gate::Gate;
use super::listener::{Connection, Listener};
use crate::Background;

const STREAMS_PER_CONNECTION: u32 = 256;
/// Connections are then asked to move, which frees idle ones and spreads clients over new replicas.
const CONNECTION_AGE: Duration = Duration::from_secs(600);
/// Longer than any call.
const TIME_TO_MOVE: Duration = Duration::from_secs(60);

pub(super) fn serve(mut listener: Listener, gate: Arc<Gate>, background: &Background) {
    let connections = background.clone();
    background.spawn_until_stop(async move {
        while let Some(connection) = listener.next().await {
            connections.spawn(converse(
                connection,
                gate.clone(),
                connections.stopping.child_token(),
            ));
        }
    });
}

async fn converse(connection: Connection, gate: Arc<Gate>, stopping: CancellationToken) {
    let peer = connection.peer;
    let service = service_fn(move |request| gate.answer(peer, request).map(Ok::<_, Infallible>));
    let mut calls = pin!(
        http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(connection), service)
    );
    tokio::select! {
        _ = &mut calls => return,
        _ = stopping.run_until_cancelled(sleep(CONNECTION_AGE)) => calls.as_mut().graceful_shutdown(),
    }
    drop(timeout(TIME_TO_MOVE, calls).await);
}

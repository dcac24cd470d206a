//! Runs HTTP on a listener's connections. tonic's own server would put several boxed layers in
//! front of the filter, which cost more than refusing a call does.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use heli_api::limits::UPLOAD_TIMEOUT;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::body::Body;

use super::activity::{Activity, Call};
use super::filter::RequestFilter;
use super::listener::{Connection, Listener};
use super::pages::Pages;
use super::{Response, web};
use crate::Background;

const STREAMS_PER_CONNECTION: u32 = 256;
/// The most that an HTTP/1.1 connection buffers, and so the most that its headers can take.
const HTTP1_BUFFER_BYTES: usize = 16 << 10;
/// Connections are then asked to move, which spreads clients over new replicas.
const CONNECTION_AGE: Duration = Duration::from_secs(600);
/// How long a client that was asked to move has to read its last answer and leave.
const TIME_TO_LEAVE: Duration = Duration::from_secs(10);

pub(super) fn serve(
    mut listener: Listener,
    filter: Arc<RequestFilter>,
    pages: Option<Arc<Pages>>,
    background: &Background,
) {
    let connections = background.clone();
    background.spawn_until_stop(async move {
        while let Some(connection) = listener.next().await {
            connections.spawn(serve_connection(
                connection,
                filter.clone(),
                pages.clone(),
                connections.stopping.child_token(),
            ));
        }
    });
}

async fn serve_connection(
    connection: Connection,
    filter: Arc<RequestFilter>,
    pages: Option<Arc<Pages>>,
    stopping: CancellationToken,
) {
    let peer = connection.peer;
    let idle_timeout = filter.idle_timeout();
    let closed_idle = connection.metrics.closed_idle.clone();
    let activity = Activity::new();
    let service = service_fn(|request: hyper::Request<_>| {
        let call = activity.begin_call();
        let response =
            if let Some(pages) = pages.as_ref().filter(|_| Pages::has(request.uri().path())) {
                pages.clone().answer(peer, request).boxed().left_future()
            } else if web::is_from_web(peer, &request) {
                web::answer(filter.clone(), peer, request).boxed().left_future()
            } else {
                filter.answer(peer, request).right_future()
            };
        response.map(|response| Ok::<_, Infallible>(until_sent(response, call)))
    });
    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1().max_buf_size(HTTP1_BUFFER_BYTES).auto_date_header(false);
    http.http2().max_concurrent_streams(STREAMS_PER_CONNECTION).auto_date_header(false);
    let mut calls = pin!(http.serve_connection(TokioIo::new(connection), service));
    tokio::select! {
        _ = &mut calls => return,
        () = activity.idle_for(idle_timeout) => closed_idle.inc(),
        _ = stopping.run_until_cancelled(sleep(CONNECTION_AGE)) => {}
    }
    calls.as_mut().graceful_shutdown();
    // The calls in progress may finish, and the longest is an upload.
    drop(activity.begin_call());
    tokio::select! {
        _ = calls => {}
        _ = timeout(UPLOAD_TIMEOUT, activity.idle_for(TIME_TO_LEAVE)) => {}
    }
}

/// Keeps `call` in progress for as long as its response has more to send.
fn until_sent(response: Response, call: Call) -> Response {
    if response.body().is_end_stream() {
        return response;
    }
    response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            call.allow_for(frame.data_ref().map_or(0, |data| data.len()));
            frame
        }))
    })
}

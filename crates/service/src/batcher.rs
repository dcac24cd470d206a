//! Gathers work from all connections into batches, so that it shares one verification or one commit.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use heli_api::{Reason, Refusal};
use rand::Rng;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::{Background, Error};

pub trait BatchHandler: Send + Sync + 'static {
    /// Only items with the same key share a batch.
    type Key: Hash + Eq + Send;
    type Item: Send;
    type Output: Send;

    /// Answers for each item, in order. An error is the answer for all of them.
    fn handle(
        &self,
        key: Self::Key,
        items: Vec<Self::Item>,
    ) -> impl Future<Output = Result<Vec<Result<Self::Output, Refusal>>, Error>> + Send;
}

#[derive(Clone, Copy)]
pub struct BatchLimits {
    pub items: usize,
    /// How long a batch that is not full waits for more items.
    pub linger: Duration,
    /// Batches in progress at once.
    pub workers: usize,
    /// The total weight of the items that are waiting or in progress.
    pub capacity: usize,
}

pub struct Batcher<H: BatchHandler> {
    queue: mpsc::UnboundedSender<(H::Key, Job<H>)>,
    /// Bounds the queue.
    room: Arc<Semaphore>,
}

impl<H: BatchHandler> Batcher<H> {
    /// The batcher works until it is dropped and has answered everything.
    pub fn spawn(handler: H, limits: BatchLimits, background: &Background) -> Self {
        let (queue, jobs) = mpsc::unbounded_channel();
        background.spawn(dispatch(Arc::new(handler), jobs, limits, background.clone()));
        Self { queue, room: Arc::new(Semaphore::new(limits.capacity)) }
    }

    /// Queues `item` now, or sheds it if the queue is full. The future gives its answer.
    pub fn submit(
        &self,
        key: H::Key,
        item: H::Item,
        weight: u32,
    ) -> impl Future<Output = Result<H::Output, Refusal>> + use<H> {
        let queued = self.room.clone().try_acquire_many_owned(weight).ok().and_then(|room| {
            let (reply, answer) = oneshot::channel();
            self.queue.send((key, Job { item, reply, room })).ok().map(|()| answer)
        });
        async move {
            let answer = queued.ok_or_else(overloaded)?.await;
            answer.map_err(|_| Error::Internal("a batch ended without an answer".into()))?
        }
    }
}

/// The delay varies, so that those who were shed together do not return together.
fn overloaded() -> Refusal {
    let delay = Duration::from_millis(rand::thread_rng().gen_range(500..1500));
    Refusal::new(Reason::Overloaded, "the server's queue is full").retry_after(delay)
}

struct Job<H: BatchHandler> {
    item: H::Item,
    reply: oneshot::Sender<Result<H::Output, Refusal>>,
    room: OwnedSemaphorePermit,
}

async fn dispatch<H: BatchHandler>(
    handler: Arc<H>,
    mut queue: mpsc::UnboundedReceiver<(H::Key, Job<H>)>,
    limits: BatchLimits,
    background: Background,
) {
    let workers = Arc::new(Semaphore::new(limits.workers));
    // Waiting for a worker first lets batches grow under load.
    while let Ok(worker) = workers.clone().acquire_owned().await {
        let mut jobs = Vec::new();
        if queue.recv_many(&mut jobs, limits.items).await == 0 {
            return;
        }
        let deadline = Instant::now() + limits.linger;
        while let room @ 1.. = limits.items - jobs.len()
            && let Ok(1..) = timeout_at(deadline, queue.recv_many(&mut jobs, room)).await
        {}

        let mut batches = HashMap::<_, Vec<_>>::new();
        for (key, job) in jobs.into_iter().filter(|(_, job)| !job.reply.is_closed()) {
            batches.entry(key).or_default().push(job);
        }
        let handler = handler.clone();
        background.spawn(async move {
            for (key, jobs) in batches {
                run(&*handler, key, jobs).await;
            }
            drop(worker);
        });
    }
}

async fn run<H: BatchHandler>(handler: &H, key: H::Key, jobs: Vec<Job<H>>) {
    let (items, replies): (Vec<_>, Vec<_>) =
        jobs.into_iter().map(|job| (job.item, (job.reply, job.room))).unzip();
    let answers = handler.handle(key, items).await.unwrap_or_else(|error| {
        let refusal = Refusal::from(error);
        replies.iter().map(|_| Err(refusal.clone())).collect()
    });
    for ((reply, _room), answer) in replies.into_iter().zip(answers) {
        // A caller that has left will ask again.
        let _ = reply.send(answer);
    }
}

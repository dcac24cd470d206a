use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Error;

const CHORE_TIMEOUT: Duration = Duration::from_secs(60);

/// A service's background work.
#[derive(Clone, Default)]
pub struct Background {
    tracker: TaskTracker,
    pub(crate) stopping: CancellationToken,
}

impl Background {
    /// Work that a stop waits for.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(work);
    }

    /// Work that a stop abandons, because any replica can take it up from the database.
    pub fn spawn_until_stop(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Does `chore` now and after every `pause`, until the stop. A failure is logged once, until
    /// it changes or ends.
    pub fn repeat<F>(
        &self,
        name: &'static str,
        pause: Duration,
        chore: impl Fn() -> F + Send + 'static,
    ) where
        F: Future<Output = Result<(), Error>> + Send,
    {
        self.spawn_until_stop(async move {
            let mut last_error = None;
            loop {
                let error = give_up_after(CHORE_TIMEOUT, chore())
                    .await
                    .err()
                    .map(|error| error.to_string());
                match &error {
                    _ if error == last_error => {}
                    Some(error) => {
                        tracing::warn!(chore = name, error, "background work is failing")
                    }
                    None => tracing::info!(chore = name, "background work has recovered"),
                }
                last_error = error;
                tokio::time::sleep(pause).await;
            }
        });
    }

    pub(crate) async fn finished(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }
}

/// Nothing else ends a query whose connection has died without a word.
pub async fn give_up_after<T, E: Into<Error>>(
    limit: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Error> {
    match tokio::time::timeout(limit, work).await {
        Ok(outcome) => outcome.map_err(Into::into),
        Err(_) => Err(Error::Internal(format!("no answer in {} s", limit.as_secs()))),
    }
}

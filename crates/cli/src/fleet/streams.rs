//! A fleet whose clients have names, and send readings.

use std::collections::BTreeMap;

use anyhow::Context;
use futures::StreamExt;
use heli_crypto::{Canonical, Weight};
use heli_input::Streamer;
use heli_sdk::Client;
use heli_task::Name;

use super::{CLIENTS_AT_ONCE, Fleet, Owner, concurrently};
use crate::output::{counted, progress_bar};

impl Owner {
    pub(crate) fn named(name: &str) -> Self {
        // A name may be too long for a folder's, or have a slash.
        let digest = Canonical::new("client name").bytes(name).digest().to_string();
        Self { subject: format!("stream-{digest:.32}"), weight: Weight::MIN }
    }
}

/// What became of some readings of a file.
#[derive(Default)]
struct Sent {
    readings: usize,
    skipped: usize,
    /// This has idle ticks too.
    late: usize,
}

impl Fleet {
    /// Starts each client's stream at its first tick, and sends its readings. Returns a line on what became of them.
    ///
    /// With `whole_windows` of so many ticks, a client also reads zero in the rest of its first and last window.
    pub(crate) async fn stream(
        &self,
        task: &Name,
        streamers: BTreeMap<String, Streamer>,
        whole_windows: Option<u64>,
    ) -> anyhow::Result<String> {
        let bar = progress_bar("Streaming", streamers.len());
        let clients = streamers.len();
        let send = |(name, streamer): (String, Streamer)| {
            let client = self.device(&Owner::named(&name));
            let sent = send_all(client, task.clone(), streamer, whole_windows);
            async move { sent.await.with_context(|| format!("client {name:?}")) }
        };
        let mut submissions = concurrently(streamers.into_iter().map(send), CLIENTS_AT_ONCE);
        let mut all = Sent::default();
        while let Some(sent) = submissions.next().await {
            let sent = sent??;
            all.readings += sent.readings;
            all.skipped += sent.skipped;
            all.late += sent.late;
            bar.inc(1);
        }

        let count = |count: usize, noun| counted(count as u64, noun);
        let verb = if all.late == 0 { "accepted" } else { "sent" };
        let mut line = format!(
            "{} {verb} from {}.",
            count(all.readings - all.skipped, "reading"),
            count(clients, "stream")
        );
        if all.skipped > 0 {
            line += &format!(
                "\nSkipped, as not after their client's last tick: {}.",
                count(all.skipped, "reading")
            );
        }
        if all.late > 0 {
            line += &format!("\nToo late for their window: {}.", count(all.late, "tick"));
        }
        Ok(line)
    }
}

/// Sends one client's readings, and changes its values wherever the file does.
async fn send_all(
    client: Client,
    task: Name,
    streamer: Streamer,
    whole_windows: Option<u64>,
) -> anyhow::Result<Sent> {
    let task = task.as_str();
    let mut readings = streamer.readings.load().context("cannot read a temporary file")?;
    let mut sent = Sent { readings: readings.len(), ..Sent::default() };
    if let Some(window) = whole_windows
        && let Some(((&first, &earliest), (&last, &latest))) =
            readings.first_key_value().zip(readings.last_key_value())
    {
        readings.entry(first - first % window).or_insert(earliest.idle());
        readings.entry((last + 1).next_multiple_of(window) - 1).or_insert(latest.idle());
    }
    // Readings that were sent before must not take the client back to their values.
    let fresh = readings.split_off(&client.next_tick(task).await?.unwrap_or(0));
    sent.skipped = readings.len();

    let fresh = Vec::from_iter(fresh);
    for part in fresh.chunk_by(|(_, one), (_, next)| one.profile == next.profile) {
        let (first_tick, first) = part[0];
        client.start_stream(task, &streamer.profiles[first.profile], Some(first_tick)).await?;
        let values = part.iter().map(|(tick, reading)| (*tick, reading.value));
        sent.late += client.send_readings(task, values).await?.late;
    }
    if fresh.is_empty() {
        // An earlier run may have saved readings that it could not send.
        sent.late += client.send_readings(task, []).await?.late;
    }
    Ok(sent)
}

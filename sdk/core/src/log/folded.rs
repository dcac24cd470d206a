//! One task's old rounds, in a short form that is part of the saved state.
//!
//! Most rounds are named by numbers that follow one another. They are kept as runs, which take the
//! same room however long they get. Any other round is kept as a fingerprint of its name.

use heli_api::Reason;
use heli_crypto::{Canonical, Digest};
use heli_task::Name;
use prost::Message;

use super::Delivery;
use crate::saved::{FoldedRounds, Run};

/// How many runs a task may have before they are made fewer.
const KEPT_RUNS: usize = 32;
/// The bits of an entry in `fingerprints` that hold the number of a refusal's reason, or zero.
const REASON_BITS: u64 = 0xff;
const FINGERPRINT_BYTES: u64 = 8;

impl FoldedRounds {
    pub(crate) fn new(task: Digest) -> Self {
        Self { task: task.0.into(), ..Self::default() }
    }

    pub(crate) fn is_of(&self, task: Digest) -> bool {
        self.task == task.0
    }

    /// The round's verdict, if it is here.
    pub(crate) fn get(&self, round: &Name) -> Option<Delivery> {
        if let Some((prefix, number)) = split_name(round.as_str())
            && let Some(run) = self.runs.iter().find(|run| run.has(prefix, number))
        {
            return Some(verdict(run.refused));
        }
        let wanted = fingerprint(round.as_str());
        let entry =
            self.fingerprints.get(self.fingerprints.partition_point(|other| *other < wanted))?;
        let reason = i32::from((entry & REASON_BITS) as u8);
        (entry & !REASON_BITS == wanted)
            .then(|| verdict(Some(reason).filter(|reason| *reason != 0)))
    }

    /// Adds settled rounds that are not here yet.
    pub(crate) fn extend(&mut self, rounds: impl Iterator<Item = (Name, Delivery)>) {
        for (round, delivery) in rounds {
            self.count = self.count.saturating_add(1);
            let refused = match delivery {
                Delivery::Refused(reason) => Some(i32::from(reason)),
                _ => None,
            };
            match split_name(round.as_str()) {
                Some((prefix, number)) => {
                    self.runs.push(Run {
                        prefix: prefix.into(),
                        first: number,
                        last: number,
                        refused,
                    });
                }
                None => self.fingerprints.push(entry(round.as_str(), refused)),
            }
        }
        self.fingerprints.sort();
        self.join_neighbours();
    }

    /// Makes a scheduled task's oldest runs into one, gaps and all. Those periods have long been closed.
    pub(crate) fn close_oldest_gaps(&mut self) {
        if self.runs.len() <= KEPT_RUNS {
            return;
        }
        let first = self.runs[0].first;
        let oldest = self.runs.drain(..=self.runs.len() - KEPT_RUNS);
        let last = oldest.map(|run| run.last).max().unwrap_or(first);
        let refused = Some(Reason::RoundClosed.into());
        self.runs.insert(0, Run { prefix: String::new(), first, last, refused });
    }

    /// If there are many runs, turns those into fingerprints that are smaller in that form.
    pub(crate) fn fingerprint_short_runs(&mut self) {
        if self.runs.len() <= KEPT_RUNS {
            return;
        }
        for run in self.runs.extract_if(.., |run| run.is_short()) {
            let names = (run.first..=run.last).map(|number| format!("{}{number}", run.prefix));
            self.fingerprints.extend(names.map(|name| entry(&name, run.refused)));
        }
        self.fingerprints.sort();
    }

    fn join_neighbours(&mut self) {
        self.runs.sort_by(|a, b| (&a.prefix, a.first).cmp(&(&b.prefix, b.first)));
        self.runs.dedup_by(|next, run| {
            let follows = run.prefix == next.prefix && run.last.checked_add(1) == Some(next.first);
            let is_joined = follows && run.refused == next.refused;
            if is_joined {
                run.last = next.last;
            }
            is_joined
        });
    }
}

impl Run {
    fn has(&self, prefix: &str, number: u64) -> bool {
        self.prefix == prefix && (self.first..=self.last).contains(&number)
    }

    /// Whether its rounds' fingerprints would take no more room than it does.
    fn is_short(&self) -> bool {
        // A run in a list also has a tag and a length.
        let room = self.encoded_len() as u64 + 2;
        self.last.saturating_sub(self.first) < room / FINGERPRINT_BYTES
    }
}

fn verdict(refused: Option<i32>) -> Delivery {
    match refused {
        None => Delivery::Accepted,
        Some(reason) => Delivery::Refused(Reason::try_from(reason).unwrap_or_default()),
    }
}

/// A round's fingerprint, with its verdict.
fn entry(round: &str, refused: Option<i32>) -> u64 {
    let reason = refused.map_or(0, |reason| reason.clamp(1, u8::MAX.into()));
    fingerprint(round) | u64::from(reason.unsigned_abs())
}

/// 56 bits of the name's hash, with [`REASON_BITS`] clear.
fn fingerprint(round: &str) -> u64 {
    let digest = Canonical::new("round fingerprint").bytes(round).digest();
    u64::from_le_bytes(digest.0.as_chunks().0[0]) & !REASON_BITS
}

/// Splits a name into a prefix and the number at its end. Leading zeros stay in the prefix, so that
/// no two names give the same pair.
fn split_name(name: &str) -> Option<(&str, u64)> {
    let digits = &name[name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..];
    let number: u64 = digits.parse().ok()?;
    Some((name.strip_suffix(&number.to_string())?, number))
}

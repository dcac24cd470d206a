//! The rounds for which a device has encrypted.
//!
//! A device must never encrypt twice for a round, so it can forget none. Recent rounds are listed
//! by name, and older ones are [`folded`] into a bounded space.

mod folded;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use heli_api::{Reason, UploadId};
use heli_task::{Schedule, Task};
use prost::Message;

use crate::saved::FoldedRounds;
use crate::{Error, ReportId};

/// How many of a task's settled rounds are listed one by one, before they are folded.
const LISTED_ROUNDS: usize = 16;
/// The most that a task's folded rounds may take. It is room for 32,000 names of any form.
const MAX_FOLDED_BYTES: usize = 256 << 10;

/// What became of a round's report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    Pending(Vec<u8>),
    /// A vector, whose bytes the platform keeps.
    Uploading(UploadId),
    Accepted,
    Refused(Reason),
}

impl Delivery {
    pub(crate) fn is_settled(&self) -> bool {
        matches!(self, Self::Accepted | Self::Refused(_))
    }
}

#[derive(Default)]
pub(crate) struct Log {
    /// Recent rounds, and those with no verdict yet.
    pub(crate) listed: BTreeMap<ReportId, Delivery>,
    /// The other rounds, for each task that has any.
    pub(crate) folded: Vec<FoldedRounds>,
}

impl Log {
    pub(crate) fn get(&self, id: &ReportId) -> Option<Delivery> {
        let listed = self.listed.get(id).cloned();
        listed.or_else(|| self.folded_of(id)?.get(&id.round))
    }

    /// How many of a task's rounds it has.
    #[cfg(any(feature = "lattice", feature = "cohort"))]
    pub(crate) fn round_count(&self, task: heli_crypto::Digest) -> u64 {
        let listed = self.listed.keys().filter(|id| id.task == task).count() as u64;
        let folded = self.folded.iter().find(|folded| folded.is_of(task));
        listed.saturating_add(folded.map_or(0, |folded| folded.count))
    }

    /// The digest of each task of which it has a round.
    pub(crate) fn tasks(&self) -> BTreeSet<&[u8]> {
        let listed = self.listed.keys().map(|id| &id.task.0[..]);
        listed.chain(self.folded.iter().map(|folded| &folded.task[..])).collect()
    }

    /// Refuses a new round if its task's log is full. Forgetting an old round instead would let the
    /// device encrypt for that one again.
    pub(crate) fn check_room(&self, id: &ReportId) -> Result<(), Error> {
        if self.folded_of(id).is_none_or(|folded| folded.encoded_len() < MAX_FOLDED_BYTES) {
            return Ok(());
        }
        Err(Error::State(io::Error::other(
            "this device has reported to the most rounds that it can remember for the task; \
             create another task for the rounds to come",
        )))
    }

    /// Adds a round of `task` that the log does not have yet.
    pub(crate) fn begin_round(&mut self, task: &Task, id: ReportId, delivery: Delivery) {
        let can_fold =
            |id: &ReportId, delivery: &Delivery| id.task == task.digest() && delivery.is_settled();
        let settled = self.listed.iter().filter(|(id, delivery)| can_fold(id, delivery)).count();
        if settled >= LISTED_ROUNDS {
            let position = self.folded.iter().position(|folded| folded.is_of(id.task));
            let position = position.unwrap_or_else(|| {
                self.folded.push(FoldedRounds::new(id.task));
                self.folded.len() - 1
            });
            let folded = &mut self.folded[position];
            let settled = self.listed.extract_if(.., |id, delivery| can_fold(id, delivery));
            folded.extend(settled.map(|(id, delivery)| (id.round, delivery)));
            match task.definition().schedule() {
                Schedule::Every { .. } => folded.close_oldest_gaps(),
                Schedule::Manual { .. } => folded.fingerprint_short_runs(),
            }
        }
        self.listed.insert(id, delivery);
    }

    fn folded_of(&self, id: &ReportId) -> Option<&FoldedRounds> {
        self.folded.iter().find(|folded| folded.is_of(id.task))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use heli_crypto::Digest;
    use heli_task::Definition;

    use super::*;

    fn task(schedule: &str) -> Task {
        let file = format!(
            "name = 't'\nschedule = '{schedule}'\nmax_clients = 9\nmetrics = [{{ name = 'x', type = 'count' }}]\n\
             privacy = {{ min_participants = 2, max_dropout = 1, exact = true }}"
        );
        Task::new(&Digest([0; 32]), Definition::from_toml(&file).unwrap())
    }

    fn id(task: &Task, round: impl ToString) -> ReportId {
        ReportId { task: task.digest(), round: round.to_string().parse().unwrap() }
    }

    fn size(log: &Log) -> usize {
        50 * log.listed.len() + log.folded.iter().map(FoldedRounds::encoded_len).sum::<usize>()
    }

    #[test]
    fn a_manual_task_remembers_each_round_and_no_other() {
        let task = task("manual");
        let mut log = Log::default();
        let mut expected = HashMap::new();
        let names = |n: u64| [format!("{n}"), format!("0{n}"), format!("w{n:02}"), format!("{n}x")];
        // Two in three of the numbers, in no order.
        for step in 0..200 {
            for name in names(step * 77 % 300) {
                let delivery = match step % 7 {
                    0 => Delivery::Refused(Reason::RoundFull),
                    1 => Delivery::Pending(vec![1]),
                    _ => Delivery::Accepted,
                };
                expected.insert(name.clone(), delivery.clone());
                log.begin_round(&task, id(&task, name), delivery);
            }
        }
        for name in (0..301).flat_map(names) {
            assert_eq!(log.get(&id(&task, &name)).as_ref(), expected.get(&name), "{name}");
        }
    }

    #[test]
    fn ten_thousand_rounds_take_no_more_room_than_a_few_dozen() {
        for (schedule, stride) in [("manual", 1), ("1d", 1), ("1d", 3)] {
            let task = task(schedule);
            let mut log = Log::default();
            let rounds = (0..10_000).map(|index| id(&task, 20_000 + stride * index));
            rounds.clone().for_each(|id| log.begin_round(&task, id, Delivery::Accepted));
            assert!(size(&log) < 1400, "{}", size(&log));
            assert!(rounds.clone().all(|id| log.get(&id).is_some()));
            assert_eq!(log.get(&id(&task, 20_000 + stride * 10_000)), None);
            assert_eq!(log.round_count(task.digest()), 10_000);
        }
    }

    #[test]
    fn names_of_any_form_take_eight_bytes_each_up_to_a_bound() {
        let task = task("manual");
        let mut log = Log::default();
        // Some end in a digit and some in a letter, as UUIDs do.
        let round =
            |index: u64| id(&task, format!("{:x}", index.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        let mut count = 0;
        while log.check_room(&round(count)).is_ok() {
            assert_eq!(log.get(&round(count)), None);
            log.begin_round(&task, round(count), Delivery::Accepted);
            count += 1;
        }
        assert!((32_000..33_000).contains(&count), "{count}");
        assert!(size(&log) < MAX_FOLDED_BYTES + 2000, "{}", size(&log));
        assert!((0..count).all(|index| log.get(&round(index)) == Some(Delivery::Accepted)));

        let other_task = ReportId { task: Digest([1; 32]), ..round(count) };
        assert!(log.check_room(&other_task).is_ok());
    }
}

//! The high-water mark: the newest entries of a server's journal, as they are kept outside its database.

use prost::Message;

use super::act::{Act, Event};

/// How many entries a mark lists. At about 50 bytes each, it stays small enough to rewrite often.
const MOST_ENTRIES: usize = 2048;

/// Names one entry of one history, and with it all the entries before it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message, sqlx::FromRow)]
pub struct Position {
    #[prost(int64, tag = "1")]
    pub(super) sequence: i64,
    #[prost(sfixed64, tag = "2")]
    pub(super) id: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Entry {
    #[prost(message, required, tag = "1")]
    pub(super) position: Position,
    #[prost(message, required, tag = "2")]
    pub(super) act: Act,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Mark {
    /// The public signing key of the server whose journal it follows.
    #[prost(bytes, tag = "1")]
    pub(super) server: Vec<u8>,
    /// Oldest first. Together they stand for every act that a reply has depended on.
    #[prost(message, repeated, tag = "2")]
    pub(super) entries: Vec<Entry>,
}

impl Mark {
    /// The newest entry. A database that has it has lost nothing.
    pub(super) fn head(&self) -> Position {
        self.entries.last().map(|entry| entry.position).unwrap_or_default()
    }

    /// Adds the journal's next entry.
    pub(super) fn add(&mut self, entry: Entry) {
        self.entries.retain(|earlier| !supersedes(&entry.act, &earlier.act));
        self.entries.push(entry);
        if self.entries.len() > MOST_ENTRIES {
            self.merge_oldest();
        }
    }

    /// Makes one unlisted act of the two oldest entries. It takes the later one's position, so a
    /// database that lacks either of them lacks it.
    ///
    /// Nothing makes up for an unlisted revocation, so those go last, and may fill half the mark.
    fn merge_oldest(&mut self) {
        let revocations = self.entries.iter().filter(|entry| entry.act.is_revocation()).count();
        let may_go = |entry: &Entry| revocations > MOST_ENTRIES / 2 || !entry.act.is_revocation();
        let mut candidates = (0..self.entries.len()).filter(|index| may_go(&self.entries[*index]));
        let (Some(oldest), Some(next)) = (candidates.next(), candidates.next()) else { return };

        let next_slot =
            slot_bound(&self.entries[oldest].act).max(slot_bound(&self.entries[next].act));
        self.entries[next].act = Act { population: 0, event: Some(Event::Unlisted(next_slot)) };
        self.entries.remove(oldest);
    }
}

/// Whether making up for the loss of `later` also makes up for that of `earlier`.
fn supersedes(later: &Act, earlier: &Act) -> bool {
    let covers = match (&later.event, &earlier.event) {
        (Some(Event::SlotsBound(later)), Some(Event::SlotsBound(earlier))) => later >= earlier,
        (Some(Event::Countersigned(later)), Some(Event::Countersigned(earlier))) => {
            later.size >= earlier.size
        }
        _ => false,
    };
    covers && later.population == earlier.population
}

/// A slot above all that the act bound.
fn slot_bound(act: &Act) -> i64 {
    match act.event {
        Some(Event::Unlisted(next_slot) | Event::SlotsBound(next_slot)) => next_slot,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::Released;

    fn add(mark: &mut Mark, population: u64, event: Event) {
        let position = Position { sequence: mark.head().sequence + 1, id: -1 };
        mark.add(Entry { position, act: Act { population, event: Some(event) } });
    }

    #[test]
    fn a_population_has_one_entry_for_its_slots() {
        let mut mark = Mark::default();
        for (population, next_slot) in [(1, 10), (2, 5), (1, 20)] {
            add(&mut mark, population, Event::SlotsBound(next_slot));
        }
        let listed = Vec::from_iter(mark.entries.iter().map(|entry| slot_bound(&entry.act)));
        assert_eq!((listed, mark.head().sequence), (vec![5, 20], 3));
    }

    #[test]
    fn a_full_mark_stays_small_and_keeps_its_revocations_and_its_highest_slot() {
        let mut mark = Mark::default();
        add(&mut mark, 1, Event::SlotsBound(70));
        add(&mut mark, 2, Event::ClientRevoked(vec![9; 32]));
        add(&mut mark, 2, Event::SlotsBound(30));
        for _ in 0..3000 {
            add(
                &mut mark,
                u64::MAX,
                Event::Released(Released {
                    round: vec![7; 16],
                    is_exact: true,
                    counted_task: Some(vec![8; 32]),
                }),
            );
        }
        let [revocation, oldest, next] = mark.entries.first_chunk().unwrap();
        assert!(revocation.act.is_revocation());
        assert!(oldest.act.event == Some(Event::Unlisted(70)));
        assert_eq!(oldest.position.sequence + 1, next.position.sequence);
        assert!(mark.encoded_len() < 180_000, "{}", mark.encoded_len());
    }

    #[test]
    fn no_number_of_stopped_tasks_crowds_out_a_revocation() {
        let mut mark = Mark::default();
        add(&mut mark, 1, Event::ClientRevoked(vec![9; 32]));
        for task in 0..2 * MOST_ENTRIES {
            add(&mut mark, 2, Event::TaskStopped(task.to_be_bytes().into()));
        }
        assert!(mark.entries[0].act.event == Some(Event::ClientRevoked(vec![9; 32])));
    }
}

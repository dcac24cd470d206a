//! The sizes and the id of one round, which both schemes need.

use heli_crypto::{Canonical, Digest};
use heli_task::{CohortPlan, Task};
use heli_vector::MemberEncoding;

/// What is public of one round, whatever its scheme.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// It covers the task, the roster, and the round's name and number.
    pub(crate) id: Digest,
    pub(crate) task: Digest,
    pub(crate) roster: Digest,
    pub(crate) number: u64,
    pub(crate) members: usize,
    pub(crate) threshold: usize,
    pub(crate) words: usize,
    pub(crate) encoding: MemberEncoding,
    /// The bits that a word's total can take.
    pub(crate) width: usize,
    /// Whether members check their shares. A task of edition 1 has no checks.
    pub(crate) has_checks: bool,
}

impl Shape {
    /// What members sign: the sharers, and the uploaders.
    pub(crate) fn view(&self, view: [&[bool]; 2]) -> Canonical {
        view.into_iter().fold(Canonical::new("cohort view").bytes(self.id), with_set)
    }

    /// A seed's share opens only for a member who has the same view of who has shared.
    pub(crate) fn seed_purpose(&self, sharers: &[bool]) -> Digest {
        with_set(Canonical::new("seed share").bytes(self.id), sharers).digest()
    }
}

fn with_set(out: Canonical, set: &[bool]) -> Canonical {
    out.bytes(Vec::from_iter(set.iter().copied().map(u8::from)))
}

pub(crate) fn plan(task: &Task) -> &CohortPlan {
    task.definition().plan().expect("a task with a cohort")
}

pub(crate) fn bits(number: u64) -> usize {
    (u64::BITS - number.leading_zeros()) as usize
}

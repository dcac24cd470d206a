//! What the journal records. These messages are stored, so a tag keeps its meaning for good.

use heli_crypto::{Canonical, Digest};
use heli_task::Name;
use prost::{Message, Oneof};

/// Something that a server did for one population, and must not forget.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Act {
    /// The [`short_id`] of the population, or zero for all of them.
    #[prost(fixed64, tag = "1")]
    pub(crate) population: u64,
    #[prost(oneof = "Event", tags = "2, 3, 4, 5, 6, 7, 8, 9")]
    pub(crate) event: Option<Event>,
}

impl Act {
    /// Whether it shuts out a client or a token. A full mark keeps such acts longest.
    ///
    /// A stopped task is not one, or an aggregator could crowd out other populations' revocations by
    /// cheating in many tasks of its own.
    pub(crate) fn is_revocation(&self) -> bool {
        matches!(self.event, Some(Event::ClientRevoked(_) | Event::TokenEnded(_)))
    }
}

/// The first eight bytes of a population's id, which keep a mark small.
pub(crate) fn short_id(population: Digest) -> u64 {
    u64::from_be_bytes(population.0.as_chunks().0[0])
}

/// What was done, in enough detail for a recovery to make up for its loss.
#[derive(Clone, PartialEq, Oneof)]
pub enum Event {
    /// Acts of any kind in any population, whose details are not kept. They bound no slot at or
    /// above this one.
    #[prost(int64, tag = "2")]
    Unlisted(i64),
    /// Slots were bound, all of them below this one.
    #[prost(int64, tag = "3")]
    SlotsBound(i64),
    /// A round was released.
    #[prost(message, tag = "4")]
    Released(Released),
    /// Some windows of a stream were queried.
    #[prost(message, tag = "5")]
    Queried(Queried),
    /// The identity with this hash was revoked.
    #[prost(bytes, tag = "6")]
    ClientRevoked(Vec<u8>),
    /// A token was revoked or rotated.
    #[prost(message, tag = "7")]
    TokenEnded(TokenEnded),
    /// A head of the log was countersigned.
    #[prost(message, tag = "8")]
    Countersigned(Countersigned),
    /// The stream task with this digest was stopped, because the aggregator cheated in its gate.
    #[prost(bytes, tag = "9")]
    TaskStopped(Vec<u8>),
}

/// The record that this server's mask for a round was given out, or used.
#[derive(Clone, PartialEq, Message)]
pub struct Released {
    /// The round's [`round_key`].
    #[prost(bytes, tag = "1")]
    pub round: Vec<u8>,
    /// Whether its totals have no noise.
    #[prost(bool, tag = "2")]
    pub is_exact: bool,
    /// The task's digest, if the task has only so many rounds.
    #[prost(bytes, optional, tag = "3")]
    pub counted_task: Option<Vec<u8>>,
}

/// Names one round of one task in a mark, and in the table of barred rounds.
pub fn round_key(task: Digest, round: &Name) -> Vec<u8> {
    let digest = Canonical::new("barred round").bytes(task).bytes(round.as_str()).digest();
    digest.0[..16].to_vec()
}

/// Groups of streams were added to the ledger.
#[derive(Clone, PartialEq, Message)]
pub struct Queried {
    /// The task's digest.
    #[prost(bytes, tag = "1")]
    pub task: Vec<u8>,
    /// The first window of the query.
    #[prost(int64, tag = "2")]
    pub first_window: i64,
    /// The last window of the query.
    #[prost(int64, tag = "3")]
    pub last_window: i64,
}

/// A token was revoked, or given an end.
#[derive(Clone, PartialEq, Message)]
pub struct TokenEnded {
    /// The token's hash.
    #[prost(bytes, tag = "1")]
    pub hash: Vec<u8>,
    /// The time from which the token is refused.
    #[prost(int64, tag = "2")]
    pub expires_at: i64,
}

/// A checkpoint of the population's log was signed.
#[derive(Clone, PartialEq, Message)]
pub struct Countersigned {
    /// How many entries the log had.
    #[prost(int64, tag = "1")]
    pub size: i64,
    /// The log's Merkle root.
    #[prost(bytes, tag = "2")]
    pub root: Vec<u8>,
}

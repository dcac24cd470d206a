//! The gate in which each server enforces the minimum by itself: dual execution.
//!
//! Each server builds a counter for each group, with one token for the small counts and one for the
//! large. It runs the other's counter, and pairs the token that it gets with its own of the same size.
//! The servers' pairs are equal only if both counters agree with the honest one. The decryptor then
//! gives its shares of the large groups.
//!
//! | From | Message |
//! | --- | --- |
//! | Decryptor | Its offer |
//! | Aggregator | Its transfers, and its offer |
//! | Decryptor | Its counters, and its transfers |
//! | Aggregator | Its counters |
//! | Decryptor | Its point of the comparison |
//! | Aggregator | Its proposal |
//! | Decryptor | Its confirmation, and its shares |

use std::iter;

use heli_group::Scalar;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use super::comparison::{Comparison, Confirmation, Proposal};
use super::counter::{Builder, Group, Member, Runner};
use super::ot_extension;
use crate::words::{self, WORD, low_bit_mask};
use crate::{Malformed, Share};

/// A builder's tokens for one group: for the small counts, and for the large. The lowest bit says which.
type TokenPair = [u64; 2];

/// The aggregator's side, until the decryptor's counters arrive.
pub struct AggregatorGate {
    builder: Builder,
    shares: Vec<Share>,
    runners: Vec<Runner>,
}

impl AggregatorGate {
    /// Takes the decryptor's offer. Returns the gate, the transfers for that offer, and its own offer.
    pub fn new(
        offer: &[u8],
        shares: Vec<Share>,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(Self, Vec<u8>, Vec<u8>), Malformed> {
        let labels = Vec::from_iter(shares.iter().map(|share| share.labels.as_slice()));
        let (runners, transfers) = choose(offer, &labels, rng)?;
        let mut seed = Zeroizing::new([0; 32]);
        rng.fill_bytes(&mut *seed);
        let builder = Builder::new(&seed);
        let offer = builder.offer();
        Ok((Self { builder, shares, runners }, transfers, offer))
    }

    /// Runs the decryptor's `counters`, and builds its own on the decryptor's `transfers`.
    pub fn exchange(
        self,
        counters: &[u8],
        transfers: &[u8],
        members: &[Member],
        minimum: usize,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(AggregatorTokens, Vec<u8>), Malformed> {
        let found = run(&self.runners, members.len(), counters)?;
        let labels = Vec::from_iter(self.shares.iter().map(|share| &share.reverse_labels[..]));
        let (own, counters) = build(&self.builder, transfers, &labels, members, minimum, rng)?;
        let tokens = iter::zip(own, &found).map(|(own, found)| [of_same_size(own, *found), *found]);
        let comparison = Comparison::new(&Vec::from_iter(tokens), rng);
        let is_large = |(share, token): (&Share, u64)| (share.rounded(), token & 1 == 1);
        let groups = iter::zip(&self.shares, found).map(is_large).collect();
        Ok((AggregatorTokens { comparison, groups }, counters))
    }
}

/// The aggregator's side, once it has its tokens.
pub struct AggregatorTokens {
    comparison: Comparison,
    /// Its share of each group's total, and whether the decryptor's counter calls the group large.
    groups: Vec<(u64, bool)>,
}

impl AggregatorTokens {
    /// Answers the decryptor's point of the comparison.
    ///
    /// The decryptor can test a guess against this message, so it must then confirm that very one.
    pub fn propose(&self, point: &[u8]) -> Result<Proposal, Malformed> {
        self.comparison.propose(point)
    }

    /// The total of each large group. Call it only once the decryptor has confirmed the tokens.
    pub fn totals(self, their_shares: &[u64]) -> Result<Vec<Option<u64>>, Malformed> {
        if their_shares.len() != self.groups.len() {
            return Err(Malformed("the shares do not have the query's length"));
        }
        let total = |((own, is_large), theirs): ((u64, bool), &u64)| {
            is_large.then(|| own.wrapping_sub(*theirs))
        };
        Ok(iter::zip(self.groups, their_shares).map(total).collect())
    }
}

/// The decryptor's side, until the aggregator's counters arrive.
pub struct DecryptorGate {
    streams: usize,
    runners: Vec<Runner>,
    own_tokens: Vec<TokenPair>,
    shares: Vec<u64>,
}

impl DecryptorGate {
    /// Builds counters on the aggregator's `transfers`, and takes up its `offer`.
    ///
    /// Returns the gate, the counters, and the transfers for that offer.
    pub fn new(
        builder: Builder,
        transfers: &[u8],
        offer: &[u8],
        shares: &[Share],
        members: &[Member],
        minimum: usize,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(Self, Vec<u8>, Vec<u8>), Malformed> {
        let labels = Vec::from_iter(shares.iter().map(|share| share.labels.as_slice()));
        let (own_tokens, counters) = build(&builder, transfers, &labels, members, minimum, rng)?;
        let labels = Vec::from_iter(shares.iter().map(|share| share.reverse_labels.as_slice()));
        let (runners, transfers) = choose(offer, &labels, rng)?;
        let shares = shares.iter().map(Share::rounded).collect();
        Ok((Self { streams: members.len(), runners, own_tokens, shares }, counters, transfers))
    }

    /// Runs the aggregator's `counters`.
    pub fn run(
        self,
        counters: &[u8],
        rng: &mut impl CryptoRngCore,
    ) -> Result<DecryptorTokens, Malformed> {
        let found = run(&self.runners, self.streams, counters)?;
        let tokens = iter::zip(&found, self.own_tokens)
            .map(|(found, own)| [*found, of_same_size(own, *found)]);
        let comparison = Comparison::new(&Vec::from_iter(tokens), rng);
        let if_large = |(share, token): (u64, u64)| share & low_bit_mask(token.into()) as u64;
        let shares = iter::zip(self.shares, found).map(if_large).collect();
        Ok(DecryptorTokens { comparison, shares })
    }

    /// Its secrets, to keep between two calls.
    ///
    /// ```text
    /// streams | for each group: own tokens | share | uncorrected sum | choices
    /// ```
    pub fn encode(&self) -> Zeroizing<Vec<u8>> {
        let mut bytes = Zeroizing::new(Vec::new());
        words::encode(&[self.streams as u128], &mut bytes);
        for (group, runner) in self.runners.iter().enumerate() {
            let [small, large] = self.own_tokens[group].map(u128::from);
            let head = [small | large << 64, self.shares[group].into(), runner.uncorrected];
            words::encode(&head, &mut bytes);
            words::encode(&runner.choices, &mut bytes);
        }
        bytes
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let words = Zeroizing::new(words::decode(bytes, bytes.len() / WORD)?);
        let (streams, groups) = words.split_first()?;
        let streams = usize::try_from(*streams).ok()?;
        let mut gate =
            Self { streams, runners: Vec::new(), own_tokens: Vec::new(), shares: Vec::new() };
        for group in groups.chunks(3 + streams.div_ceil(u128::BITS as usize)) {
            let (&[tokens, share, uncorrected], choices) = group.split_first_chunk()?;
            gate.own_tokens.push([tokens as u64, (tokens >> 64) as u64]);
            gate.shares.push(share as u64);
            gate.runners.push(Runner { uncorrected, choices: choices.to_vec() });
        }
        Some(gate)
    }
}

/// The decryptor's side, once it has its tokens.
pub struct DecryptorTokens {
    comparison: Comparison,
    /// Its share of each group that the aggregator's counter calls large, and zero for the others.
    shares: Vec<u64>,
}

impl DecryptorTokens {
    /// Its point of the comparison, which says nothing of the tokens.
    pub fn point(&self) -> [u8; 32] {
        self.comparison.point
    }

    /// Its confirmation and its shares, unless the `proposal` shows that the aggregator has cheated.
    ///
    /// Each try tests one guess of the aggregator's, so there must be none after a failure.
    pub fn confirm(self, proposal: &[u8]) -> Option<(Confirmation, Vec<u64>)> {
        Some((self.comparison.confirm(proposal)?, self.shares))
    }

    /// Its secrets, to keep between two calls: the comparison's secret and point, and the shares.
    pub fn encode(&self) -> Zeroizing<Vec<u8>> {
        let mut bytes = Zeroizing::new(self.comparison.secret.to_bytes().to_vec());
        bytes.extend(self.comparison.point);
        bytes.extend(self.shares.iter().flat_map(|share| share.to_le_bytes()));
        bytes
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (secret, rest) = bytes.split_first_chunk()?;
        let (point, shares) = rest.split_first_chunk()?;
        let secret = Zeroizing::new(Scalar::from_bytes_mod_order(*secret));
        let shares = shares.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        Some(Self { comparison: Comparison { secret, point: *point }, shares })
    }
}

/// Takes up the other server's offer, with a transfer for each label of each group.
fn choose(
    offer: &[u8],
    labels: &[&[u128]],
    rng: &mut impl CryptoRngCore,
) -> Result<(Vec<Runner>, Vec<u8>), Malformed> {
    let choices = Vec::from_iter(labels.iter().copied().flatten().map(Runner::choice));
    let (rows, transfers) = ot_extension::choose(offer, &choices, rng)?;
    let runner = |(group, labels): (usize, &&[u128])| {
        Runner::new(group, labels, &rows[group * labels.len()..])
    };
    Ok((labels.iter().enumerate().map(runner).collect(), transfers))
}

/// Builds each group's counter, and returns their tokens with the message.
fn build(
    builder: &Builder,
    transfers: &[u8],
    labels: &[&[u128]],
    members: &[Member],
    minimum: usize,
    rng: &mut impl CryptoRngCore,
) -> Result<(Vec<TokenPair>, Vec<u8>), Malformed> {
    let rows = builder.0.rows(transfers, labels.len() * members.len())?;
    let mut tokens = Vec::new();
    let mut counters = Vec::new();
    for (index, labels) in labels.iter().enumerate() {
        let pair = [rng.next_u64() & !1, rng.next_u64() | 1];
        let group = Group { index, labels, members, rows: &rows[index * members.len()..] };
        let token_for = |count| Some(pair[usize::from(count >= minimum)]);
        words::encode(&builder.counter(&group, token_for, rng), &mut counters);
        tokens.push(pair);
    }
    Ok((tokens, counters))
}

/// Runs each group's counter, and returns the tokens.
///
/// A counter with no entry for the count gives a token of zero. To stop there would tell its builder
/// something of the count, so that is left to the comparison.
fn run(runners: &[Runner], streams: usize, counters: &[u8]) -> Result<Vec<u64>, Malformed> {
    let length = 2 * streams + 1;
    let counters = words::decode(counters, runners.len() * length);
    let counters = counters.ok_or(Malformed("the counters do not have the query's length"))?;
    let token = |(group, (runner, counter)): (usize, (&Runner, &[u128]))| {
        let (corrections, entries) = counter.split_at(streams);
        runner.run(group, corrections, entries).0
    };
    Ok(iter::zip(runners, counters.chunks(length)).enumerate().map(token).collect())
}

/// The token of `own` that is for the same size of group as `found`, with no branch on that size.
fn of_same_size([small, large]: TokenPair, found: u64) -> u64 {
    small ^ (small ^ large) & low_bit_mask(found.into()) as u64
}

//! A member's secrets with each other member, and the envelopes of a task that has no checks.

use crate::kdf::derive;
use crate::saved::Peers;
use heli_api::aead::{self, NONCE_BYTES, TAG_BYTES};
use heli_api::proto::{Member, Roster};
use heli_crypto::{Canonical, Digest};
use heli_group::{Point, Scalar};
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use crate::blom::Row;
use crate::certificates::certified_at;
use crate::envelope::point_of;
use crate::roster::{check_roster, exchange_key};
use crate::shape::plan;
use crate::{Candidate, Misconduct, roster_digest};

/// A nonce and a tag.
pub(crate) const ENVELOPE_OVERHEAD: usize = NONCE_BYTES + TAG_BYTES;

impl Peers {
    /// Checks the roster, and derives a secret with each member. Joye-Libert has an empty `row`.
    /// Masks use Diffie-Hellman as well, since a few identities with many devices could collect enough rows.
    pub(crate) fn derive_pair_secrets(
        own: &Candidate,
        member: &Member,
        row: &[u8],
        roster: &Roster,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Self, Misconduct> {
        let plan = plan(own.task);
        let members = &roster.members;
        let position = check_roster(own.population, own.task, plan, member, roster, rng)? as u32;
        if let Some(stranger) = members.iter().find(|peer| !own.allows(&peer.device_key)) {
            return Err(Misconduct::Unpinned(stranger.slot));
        }
        let row = Row::decode(row);
        let exchange_secret = own.exchange_secret();
        let mut pair_secrets = Vec::with_capacity(32 * members.len());
        for peer in members {
            let exchanged = Zeroizing::new(point_of(&exchange_key(peer)) * *exchange_secret);
            let from_rows = Zeroizing::new(row.at(&peer.device_key));
            pair_secrets.extend(*pair_secret(
                own.task.digest(),
                [member, peer],
                &from_rows,
                &exchanged,
            ));
        }
        Ok(Self {
            roster: roster_digest(own.task, roster).0.into(),
            position,
            device_keys: members.iter().flat_map(|peer| &peer.device_key).copied().collect(),
            pair_secrets,
            exchange_keys: members.iter().flat_map(exchange_key).collect(),
            first_shares: Vec::new(),
            seed_shares: Vec::new(),
            edge_pads: Vec::new(),
            population: roster.population,
            certified_at: certified_at(members),
        })
    }

    pub(crate) fn own(&self) -> usize {
        self.position as usize
    }

    pub(crate) fn count(&self) -> usize {
        self.device_keys.len() / 32
    }

    pub(crate) fn device_key(&self, peer: usize) -> [u8; 32] {
        self.device_keys.as_chunks().0[peer]
    }

    pub(crate) fn exchange_key(&self, peer: usize) -> &[u8; 32] {
        &self.exchange_keys.as_chunks().0[peer]
    }

    pub(crate) fn pair_secret(&self, peer: usize) -> &[u8; 32] {
        &self.pair_secrets.as_chunks().0[peer]
    }

    /// What a key that only the two have is derived from.
    pub(crate) fn with(&self, peer: usize, label: &'static str) -> Canonical {
        Canonical::new(label).bytes(self.pair_secret(peer))
    }

    /// Takes a share for each position. A member sends itself one too, and so has none to keep.
    pub(crate) fn seal(
        &self,
        purpose: Digest,
        shares: impl Iterator<Item = impl AsRef<[u8]>>,
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u8> {
        let mut envelopes = Vec::new();
        let mut nonce = [0; NONCE_BYTES];
        // Each envelope has its own key, so one nonce serves for all.
        rng.fill_bytes(&mut nonce);
        for (peer, share) in shares.enumerate() {
            let mut sealed = Zeroizing::new(share.as_ref().to_vec());
            let key = self.envelope_key(purpose, peer, [self.own(), peer]);
            let tag = aead::seal(&key, &nonce, &[], &mut sealed);
            envelopes.extend([&nonce, &sealed[..], tag.as_ref()].concat());
        }
        envelopes
    }

    /// It opens only for the `purpose` that its sender had in mind, and with a share of `length` bytes.
    pub(crate) fn open(
        &self,
        purpose: Digest,
        sender: usize,
        envelopes: &[Vec<u8>],
        length: usize,
    ) -> Result<Zeroizing<Vec<u8>>, Misconduct> {
        let open = |envelope: &Vec<u8>| {
            let (nonce, sealed) = envelope.split_first_chunk()?;
            let key = self.envelope_key(purpose, sender, [sender, self.own()]);
            aead::open(&key, nonce, &[], sealed).map(Zeroizing::new)
        };
        let envelope =
            envelopes.get(sender).filter(|envelope| envelope.len() == length + ENVELOPE_OVERHEAD);
        envelope.and_then(open).ok_or(Misconduct::WrongShare(sender))
    }

    fn envelope_key(
        &self,
        purpose: Digest,
        peer: usize,
        [sender, recipient]: [usize; 2],
    ) -> Zeroizing<[u8; 32]> {
        derive(
            self.with(peer, "envelope")
                .bytes(purpose)
                .number(sender as u64)
                .number(recipient as u64),
        )
    }
}

/// The secret of two members, from the value in which their rows meet and their Diffie-Hellman secret.
pub(crate) fn pair_secret(
    task: Digest,
    pair: [&Member; 2],
    from_rows: &Scalar,
    exchanged: &Point,
) -> Zeroizing<[u8; 32]> {
    let mut ids = pair.map(|member| &member.device_key);
    ids.sort();
    let secret = Canonical::new("pair").bytes(task).bytes(ids[0]).bytes(ids[1]);
    derive(secret.bytes(from_rows.as_bytes()).bytes(Zeroizing::new(exchanged.encode())))
}

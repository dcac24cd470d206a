use heli_api::ReportKey;
use heli_crypto::{Canonical, Digest, ShareSecret, Slot, SlotSet};
use heli_task::{Name, Task};
use hkdf::Hkdf;
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::Error;
use crate::vault::Vault;

/// Everything that one server derives from its secret for one population.
pub struct Secrets {
    /// The secret behind this server's share of every client's key.
    pub shares: ShareSecret,
    kdf: Hkdf<Sha256>,
    vault: Vault,
}

impl Secrets {
    /// Derives all of a population's secrets from its one stored secret.
    pub fn new(secret: &[u8; 32]) -> Self {
        let kdf = Hkdf::new(Some(b"heli/1 population secret"), secret);
        Self {
            shares: ShareSecret::new(&derive(&kdf, "shares", &[])),
            vault: Vault::with_key(&derive(&kdf, "vault", &[])),
            kdf,
        }
    }

    /// The shares of slots that an aggregator or a further decryptor bound in `epoch`, which is zero
    /// until a restore loses slots. A slot that a restore forgot so never gets its old share again.
    pub fn shares_of_epoch(&self, epoch: u64) -> ShareSecret {
        let input = if epoch == 0 { &[][..] } else { &epoch.to_le_bytes() };
        ShareSecret::new(&derive(&self.kdf, "shares", input))
    }

    /// Encrypts a secret that belongs to this population, for the database.
    pub fn seal(&self, aad: &Canonical, secret: &[u8]) -> Vec<u8> {
        self.vault.seal(aad, secret)
    }

    /// Decrypts what was sealed with this `aad`.
    pub fn open(&self, aad: &Canonical, sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>, Error> {
        self.vault.open(aad, sealed)
    }

    /// Decrypts a key that was sealed with this `aad`.
    pub fn open_key(&self, aad: &Canonical, sealed: &[u8]) -> Result<Zeroizing<[u8; 32]>, Error> {
        self.vault.open_key(aad, sealed)
    }

    /// The key under which a slot's device seals its reports.
    ///
    /// Like its share, the key of a slot that is bound again after a restore is a new one.
    pub fn report_key(&self, slot: Slot, epoch: u64) -> ReportKey {
        let epoch = if epoch == 0 { &[][..] } else { &epoch.to_le_bytes() };
        ReportKey(derive(&self.kdf, "report key", &[&slot.to_le_bytes(), epoch].concat()))
    }

    /// The salt of the identity's hash in one slot's ticket.
    pub fn identity_salt(&self, slot: Slot) -> [u8; 32] {
        *derive(&self.kdf, "identity salt", &slot.to_le_bytes())
    }

    pub(crate) fn noise_seed(
        &self,
        task: &Task,
        round: &Name,
        set: &SlotSet,
    ) -> Zeroizing<[u8; 32]> {
        let release = Canonical::new("noise").bytes(task.digest()).bytes(round.as_str());
        derive(&self.kdf, "noise", &release.bytes(set.digest()).digest().0)
    }

    pub(crate) fn stream_noise_seed(&self, group: Digest) -> Zeroizing<[u8; 32]> {
        derive(&self.kdf, "stream noise", &group.0)
    }

    pub(crate) fn polynomial_seed(&self, task: Digest) -> Zeroizing<[u8; 32]> {
        derive(&self.kdf, "blom", &task.0)
    }

    /// The seed of the threshold gate for the query with this `nonce`.
    pub fn gate_seed(&self, nonce: &[u8]) -> Zeroizing<[u8; 32]> {
        derive(&self.kdf, "gate", nonce)
    }

    /// The decryptor's part in the offset of the links with this `nonce`. It is shown once they are made.
    pub fn link_secret(&self, nonce: &[u8]) -> [u8; 32] {
        *derive(&self.kdf, "link", nonce)
    }

    /// What is stored in place of a credential's subject.
    pub(crate) fn identity(&self, subject: &str) -> [u8; 16] {
        *derive(&self.kdf, "identity", subject.as_bytes())
    }
}

fn derive<const N: usize>(kdf: &Hkdf<Sha256>, label: &str, input: &[u8]) -> Zeroizing<[u8; N]> {
    let mut output = Zeroizing::new([0; N]);
    kdf.expand_multi_info(&[&[label.len() as u8], label.as_bytes(), input], &mut *output)
        .expect("HKDF gives up to 8,160 bytes");
    output
}

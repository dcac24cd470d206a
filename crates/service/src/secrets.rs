use heli_api::ReportKey;
use heli_crypto::{ShareSecret, Slot};
use hkdf::Hkdf;
use sha2::Sha256;
use zeroize::Zeroizing;

/// Everything that one server derives from its secret for one population.
pub struct Secrets {
    pub shares: ShareSecret,
    kdf: Hkdf<Sha256>,
}

impl Secrets {
    pub fn new(secret: &[u8; 32]) -> Self {
        let kdf = Hkdf::new(Some(b"heli/1 population secret"), secret);
        Self { shares: ShareSecret::new(&derive(&kdf, "shares", &[])), kdf }
    }

    pub fn report_key(&self, slot: Slot) -> ReportKey {
        ReportKey(derive(&self.kdf, "report key", &slot.to_le_bytes()))
    }

    pub fn identity_salt(&self, slot: Slot) -> [u8; 32] {
        *derive(&self.kdf, "identity salt", &slot.to_le_bytes())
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

//! When a certificate runs out. Clients see that at once, and without this its server would not.

use heli_task::Time;

use crate::Node;
use crate::certificate::expires_at;

/// The log warns from this long before a certificate's end, as the alert does.
const WARNING_SECONDS: i64 = 14 * 86_400;

/// The end of a certificate chain's validity, in seconds since 1970.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Expiry(i64);

impl Expiry {
    pub(super) fn of(pem: &[u8]) -> anyhow::Result<Self> {
        expires_at(pem).map(Self)
    }

    pub(super) fn has_passed(self, node: &Node) -> bool {
        self.0 < node.clock.unix_seconds() as i64
    }

    /// Sets the gauge of the certificate with this label, and fails if its end is near or past.
    pub(super) fn report(self, certificate: &str, node: &Node) -> anyhow::Result<()> {
        let left = self.0 - node.clock.unix_seconds() as i64;
        node.metrics.certificate_seconds_left.with_label_values(&[certificate]).set(left);
        let end = Time(self.0.max(0) as u64);
        anyhow::ensure!(left >= 0, "the {certificate} certificate expired at {end}");
        anyhow::ensure!(left >= WARNING_SECONDS, "the {certificate} certificate expires at {end}");
        Ok(())
    }
}

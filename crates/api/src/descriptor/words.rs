//! A descriptor as people read it.

use super::Descriptor;
use crate::Admission;

impl Descriptor {
    /// Everything in it that bears on privacy, a line each.
    pub fn describe(&self) -> Vec<String> {
        let admission = match self.admission {
            Admission::Open => {
                "open, so anyone can join, and invented clients can skew a result".into()
            }
            admission => format!("{admission}, by {}", self.issuer.escape_debug()),
        };
        let mut lines = vec![format!("admission: {admission}")];
        lines.extend(self.subject_claim.iter().map(|claim| format!("subject claim: {claim:?}")));
        for (claim, values) in &self.required_claims {
            lines.push(format!("required claim: {claim:?} in {values:?}"));
        }
        if self.admission.is_independent() {
            let audience = |role| format!("{:?} for the {role}", self.holder(role).audience);
            lines.push(format!(
                "audiences: {}",
                Vec::from_iter(self.roles().map(audience)).join(", ")
            ));
        }
        lines.push(format!("floor: {}", self.floor));
        lines.push(match self.budget {
            Some(budget) => format!("budget: {budget}"),
            None => "budget: none, so nothing bounds what many rounds reveal".into(),
        });
        if let Some(span) = self.max_silence {
            lines.push(format!("roster: a device leaves it after {span} of silence"));
        }
        lines
    }
}

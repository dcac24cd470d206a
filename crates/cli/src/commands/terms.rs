//! The flags that go into a new population's descriptor.

use anyhow::{Context, ensure};
use heli_admin::NewPopulation;
use heli_api::{Admission, Descriptor, Role};
use heli_task::{Budget, Delta, Epsilon, Floor, Fraction, Name, Span};

/// What goes into a descriptor, and so can never change.
#[derive(clap::Args)]
pub(crate) struct Terms {
    /// Who admits devices: open, owner or independent [default: independent with --issuer, and otherwise open]
    #[arg(long, value_name = "MODE")]
    admission: Option<Admission>,
    /// The OpenID Connect issuer of clients' credentials. For a trial it is heli-trial-issuer
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// The `aud` claim of credentials for the aggregator [default under independent admission: heli:aggregator:NAME]
    #[arg(long, visible_alias = "audience", value_name = "AUDIENCE")]
    aggregator_audience: Option<String>,
    /// Under independent admission, the `aud` claim for each decryptor in turn [default: heli:decryptor:NAME, heli:decryptor-2:NAME...]
    #[arg(long, value_name = "AUDIENCE")]
    decryptor_audience: Vec<String>,
    /// The claim that names a credential's identity [default: sub]
    #[arg(long, value_name = "CLAIM")]
    subject_claim: Option<String>,
    /// Take only credentials with this claim. Repeat it for other claims, or for other values of one
    #[arg(long, value_name = "CLAIM=VALUE", value_parser = claim_and_value)]
    require_claim: Vec<(String, String)>,
    /// No task may set a lower min_participants [default: 100]
    #[arg(long, value_name = "N")]
    min_participants: Option<u32>,
    /// No task may set a higher max_dropout [default: 1, or 0.5 with --allow-exact]
    #[arg(long, value_name = "FRACTION")]
    max_dropout: Option<Fraction>,
    /// No task may set a higher epsilon [default: 1]
    #[arg(long, value_name = "EPSILON")]
    max_epsilon: Option<Epsilon>,
    /// Also take tasks without noise, whose results can show a device's values. It needs independent admission, and leaves no budget
    #[arg(long)]
    allow_exact: bool,
    /// No stream may set a lower min_coverage [default: 0.25]
    #[arg(long, value_name = "FRACTION")]
    min_coverage: Option<Fraction>,
    #[command(flatten)]
    budget: BudgetFlags,
    /// How long a device may go without a report before it leaves the roster [default: 30d]
    #[arg(long, value_name = "SPAN")]
    max_silence: Option<Span>,
}

/// The flags that set a budget.
#[derive(clap::Args)]
pub(crate) struct BudgetFlags {
    /// The epsilon of all that one device reports in a period [default: 4]
    #[arg(long, value_name = "EPSILON")]
    budget_epsilon: Option<Epsilon>,
    /// The delta that goes with it [default: 1e-6]
    #[arg(long, value_name = "DELTA")]
    budget_delta: Option<Delta>,
    /// That period [default: 7d]
    #[arg(long, value_name = "SPAN")]
    budget_period: Option<Span>,
}

impl BudgetFlags {
    /// The `usual` budget with these changes, if any flag was given.
    pub(super) fn budget(&self, usual: Budget) -> anyhow::Result<Option<Budget>> {
        let Self { budget_epsilon, budget_delta, budget_period } = *self;
        if (budget_epsilon, budget_delta, budget_period) == (None, None, None) {
            return Ok(None);
        }
        let budget = Budget {
            epsilon: budget_epsilon.unwrap_or(usual.epsilon),
            delta: budget_delta.unwrap_or(usual.delta),
            period: budget_period.unwrap_or(usual.period),
        };
        budget.check().context("--budget-period")?;
        Ok(Some(budget))
    }
}

impl Terms {
    /// Makes it a trial if it is to take exact tasks and names no issuer, since it cannot be open.
    pub(super) fn or_trial(mut self) -> Self {
        if self.allow_exact && self.admission.is_none() {
            self.issuer.get_or_insert_with(|| Descriptor::TRIAL_ISSUER.into());
        }
        self
    }

    /// The population of these flags. Where a default is looser than a decryptor's `offer`, the offer takes its place.
    pub(super) fn population(
        self,
        name: &Name,
        offer: Option<&heli_api::Terms>,
    ) -> anyhow::Result<NewPopulation> {
        let by_issuer =
            if self.issuer.is_some() { Admission::Independent } else { Admission::Open };
        let admission = self.admission.unwrap_or(by_issuer);
        ensure!(
            self.issuer.is_some() || admission == Admission::Open,
            "pass --issuer: {admission} admission needs to know who signs the credentials"
        );
        ensure!(
            self.issuer.is_some() || !self.allow_exact,
            "pass --issuer: exact tasks need an issuer that no server controls"
        );
        ensure!(
            admission != Admission::Owner || self.aggregator_audience.is_some(),
            "pass --audience: it is the `aud` claim of the tokens that the app has"
        );
        let usual = usual_floor(self.allow_exact, offer.map(|offer| offer.floor));
        let floor = Floor {
            min_participants: self.min_participants.unwrap_or(usual.min_participants),
            max_dropout: self.max_dropout.unwrap_or(usual.max_dropout),
            max_epsilon: self.max_epsilon.or(usual.max_epsilon),
            min_coverage: self.min_coverage.unwrap_or(usual.min_coverage),
            ..usual
        };

        let mut new = NewPopulation::new(name, self.issuer.unwrap_or_default(), floor);
        new.admission = admission;
        new.subject_claim = self.subject_claim;
        for (claim, value) in self.require_claim {
            new.required_claims.entry(claim).or_default().insert(value);
        }
        new.audiences.extend(self.aggregator_audience.map(|audience| (Role::Aggregator, audience)));
        new.audiences.extend(Role::decryptors(usize::MAX).zip(self.decryptor_audience));
        let stricter = offer.filter(|offer| !offer.allows_budget(&Budget::DEFAULT));
        let usual_budget = stricter.map_or(Budget::DEFAULT, |offer| offer.budget);
        new.budget = self.budget.budget(usual_budget)?.or(new.budget.and(Some(usual_budget)));
        new.max_silence = self.max_silence.or(new.max_silence);
        Ok(new)
    }
}

/// The default floor, tightened to the `loosest` that a decryptor accepts.
fn usual_floor(allow_exact: bool, loosest: Option<Floor>) -> Floor {
    let mut floor = Floor { allow_exact, ..Floor::DEFAULT };
    if allow_exact {
        floor.max_dropout = Fraction::HALF;
    }
    let Some(loosest) = loosest else { return floor };
    floor.min_participants = floor.min_participants.max(loosest.min_participants);
    floor.max_epsilon = floor.max_epsilon.min(loosest.max_epsilon);
    if allow_exact {
        floor.max_dropout = floor.max_dropout.min(loosest.max_dropout);
        floor.min_coverage = floor.min_coverage.max(loosest.min_coverage);
    }
    floor
}

fn claim_and_value(text: &str) -> anyhow::Result<(String, String)> {
    let (claim, value) =
        text.split_once('=').context("expected CLAIM=VALUE, such as hd=example.org")?;
    Ok((claim.into(), value.into()))
}

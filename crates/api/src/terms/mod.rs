//! What a decryptor's operator accepts without being asked.

mod concerns;

use heli_task::{Budget, Floor, Fraction, InvalidSetting, count};

use crate::proto::{self, Allowance, Peer};
use crate::{Admission, Descriptor, Quotas, Refusal, remark, required};

const MAX_ISSUER_BYTES: usize = 512;

/// A decryptor's published terms. A population that keeps to them is served at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    /// Where aggregators reach the decryptor.
    pub address: Peer,
    /// The admissions that are accepted.
    pub admissions: Vec<Admission>,
    /// The issuers that are accepted under independent admission.
    pub issuers: Vec<String>,
    /// The loosest floor. Its `max_dropout` and `min_coverage` bind only a floor with exact tasks.
    pub floor: Floor,
    /// The loosest budget. A population with exact tasks has none.
    pub budget: Budget,
    /// The highest quotas.
    pub quotas: Allowance,
    /// How many populations may be accepted with no invitation.
    pub max_uninvited: u32,
}

impl Terms {
    /// The quotas of terms whose author accepts every default.
    pub const DEFAULT_QUOTAS: Allowance = Allowance {
        registrations: 1_000_000,
        releases_per_day: 100,
        task_wires: 32_768,
        streams: 0,
    };

    /// The quotas that are asked for, with those of the terms in place of zeros.
    pub fn quotas_for(&self, asked: Allowance) -> Allowance {
        let or = |asked, given| if asked == 0 { given } else { asked };
        Allowance {
            registrations: or(asked.registrations, self.quotas.registrations),
            releases_per_day: or(asked.releases_per_day, self.quotas.releases_per_day),
            task_wires: or(asked.task_wires, self.quotas.task_wires),
            streams: or(asked.streams, self.quotas.streams),
        }
    }

    /// The terms in words, a line each.
    pub fn describe(&self) -> Vec<String> {
        let admissions = Vec::from_iter(self.admissions.iter().map(|each| each.as_str()));
        let mut lines = vec![format!("admission: {}", admissions.join(", "))];
        if !self.issuers.is_empty() {
            lines.push(format!("independent issuers: {}", self.issuers.join(", ")));
        }
        let max_dropout =
            if self.floor.allow_exact { self.floor.max_dropout } else { Fraction::ONE };
        lines.push(format!("loosest floor: {}", Floor { max_dropout, ..self.floor }));
        lines.push(format!("loosest budget: {}", self.budget));
        lines.push(format!("quotas: {}", self.quotas.describe()));
        lines.push(match self.max_uninvited {
            0 => "invitations: each population needs one".into(),
            most => format!("invitations: up to {} populations need none", count(most.into())),
        });
        lines
    }

    fn check(&self) -> Result<(), Refusal> {
        let has_independent = self.admissions.contains(&Admission::Independent);
        let Allowance { registrations, releases_per_day, task_wires, .. } = self.quotas;
        let problem = if self.admissions.is_empty() {
            "terms need an admission"
        } else if has_independent == self.issuers.is_empty() {
            "independent admission and its issuers go together, since its privacy rests on who they are"
        } else if self.issuers.iter().any(|issuer| issuer == Descriptor::TRIAL_ISSUER) {
            "the trial issuer is not independent"
        } else if self.floor.allow_exact && !has_independent {
            "exact tasks need independent admission, with its issuers"
        } else if [registrations, releases_per_day, task_wires].contains(&0) {
            "the quotas of registrations, releases and wires must be above zero"
        } else if registrations > Quotas::MOST_REGISTRATIONS {
            "the quota of registrations is at most 134,217,728"
        } else {
            let check_issuer =
                |issuer: &String| remark("an issuer", issuer, MAX_ISSUER_BYTES).map(drop);
            return self.issuers.iter().try_for_each(check_issuer);
        };
        Err(Refusal::invalid(problem))
    }
}

impl Allowance {
    /// The quotas in words.
    pub fn describe(&self) -> String {
        format!(
            "{} devices, {} releases a day, tasks of {} wires, {} streams",
            count(self.registrations.into()),
            count(self.releases_per_day.into()),
            count(self.task_wires.into()),
            count(self.streams.into())
        )
    }

    /// The quotas as `settings` have them, with zero for each that is not set.
    pub fn of(settings: &proto::PopulationSettings) -> Self {
        Self {
            registrations: settings.max_registrations,
            releases_per_day: settings.max_releases_per_day,
            task_wires: settings.max_task_wires,
            streams: settings.max_streams,
        }
    }

    /// The quotas that bind a population with these `settings`.
    pub fn in_force(settings: &proto::PopulationSettings) -> Self {
        let Quotas { registrations, releases_per_day, task_wires } = settings.into();
        Self { registrations, releases_per_day, task_wires, streams: settings.max_streams }
    }

    /// Gives `settings` these quotas.
    pub fn apply_to(self, settings: &mut proto::PopulationSettings) {
        settings.max_registrations = self.registrations;
        settings.max_releases_per_day = self.releases_per_day;
        settings.max_task_wires = self.task_wires;
        settings.max_streams = self.streams;
    }
}

impl TryFrom<proto::Terms> for Terms {
    type Error = Refusal;

    fn try_from(message: proto::Terms) -> Result<Self, Refusal> {
        let invalid = |error: InvalidSetting| Refusal::invalid(error.to_string());
        let floor = read_floor(&message).map_err(invalid)?;
        let budget = Budget::try_from(required("budget", message.budget)?).map_err(invalid)?;
        budget.check().map_err(invalid)?;
        let admissions = message.admissions.into_iter().map(Admission::try_from);
        let terms = Self {
            address: required("address", message.address)?,
            admissions: admissions.collect::<Result<_, _>>()?,
            issuers: message.issuers,
            floor,
            budget,
            quotas: required("quotas", message.quotas)?,
            max_uninvited: message.max_uninvited,
        };
        terms.check()?;
        Ok(terms)
    }
}

fn read_floor(message: &proto::Terms) -> Result<Floor, InvalidSetting> {
    let floor = Floor {
        min_participants: message.min_participants,
        max_dropout: message.max_dropout.try_into()?,
        max_epsilon: Some(message.max_epsilon.try_into()?),
        allow_exact: message.allow_exact,
        min_coverage: message.min_coverage.try_into()?,
        ..Floor::DEFAULT
    };
    floor.check()?;
    Ok(floor)
}

impl From<Terms> for proto::Terms {
    fn from(terms: Terms) -> Self {
        let admissions = terms.admissions.into_iter().map(proto::Admission::from);
        Self {
            address: Some(terms.address),
            admissions: admissions.map(i32::from).collect(),
            issuers: terms.issuers,
            min_participants: terms.floor.min_participants,
            max_epsilon: terms.floor.max_epsilon.map_or(f64::INFINITY, f64::from),
            allow_exact: terms.floor.allow_exact,
            max_dropout: terms.floor.max_dropout.into(),
            min_coverage: terms.floor.min_coverage.into(),
            budget: Some(terms.budget.into()),
            quotas: Some(terms.quotas),
            max_uninvited: terms.max_uninvited,
        }
    }
}

//! Each way in which an application asks for more than the terms, and what that would give away.

use heli_task::{Budget, count};

use super::Terms;
use crate::proto::Allowance;
use crate::{Admission, Descriptor};

impl Terms {
    /// What keeps a population from being served at once, in plain words. It is empty if nothing does.
    pub fn concerns(&self, descriptor: &Descriptor, quotas: Allowance) -> Vec<String> {
        let mut concerns = Vec::from_iter(self.about_admission(descriptor));
        concerns.extend(self.about_credentials(descriptor));
        concerns.extend(self.about_floor(descriptor));
        concerns.extend(self.about_budget(descriptor));
        concerns.extend(self.about_quotas(quotas));
        concerns
    }

    fn about_admission(&self, descriptor: &Descriptor) -> Option<String> {
        let Descriptor { admission, issuer, .. } = descriptor;
        if descriptor.is_trial() {
            return Some(
                "It is a trial: its owner can invent clients, so it gives no privacy.".into(),
            );
        }
        if admission.is_independent() {
            return (!self.issuers.contains(issuer)).then(|| {
                format!(
                    "Its devices are admitted by {issuer:?}, which the terms do not list. The decryptor \
                     would fetch keys from that address, and whoever controls it can invent clients."
                )
            });
        }
        let who = if *admission == Admission::Open { "anyone" } else { "its owner" };
        (!self.admissions.contains(admission)).then(|| {
            format!(
                "It has {admission} admission, which the terms do not take. So {who} can invent clients, \
                 and a real device is hidden only by the noise and its budget."
            )
        })
    }

    /// A listed issuer keeps invented clients out only if its credentials are read as it means them.
    fn about_credentials(&self, descriptor: &Descriptor) -> Vec<String> {
        let mut concerns = Vec::new();
        if !descriptor.admission.is_independent() {
            if self.issuers.contains(&descriptor.issuer) {
                concerns.push(
                    "It names one of your independent issuers under another admission. \
                     Its audience could shut out the populations that use that issuer."
                        .into(),
                );
            }
            return concerns;
        }
        if let Some(claim) = &descriptor.subject_claim {
            concerns.push(format!(
                "It tells users apart by the claim {claim:?}. If a user can get credentials that differ \
                 in that claim, one account can become any number of clients."
            ));
        }
        for role in descriptor.roles() {
            let audience = &descriptor.holder(role).audience;
            if !audience.starts_with(&format!("heli:{role}:")) {
                concerns.push(format!(
                    "The {role}'s audience is {audience:?}, and not heli:{role}:NAME. If the issuer gives \
                     one server another's credentials, that server can join in users' names."
                ));
            }
        }
        concerns
    }

    fn about_floor(&self, Descriptor { floor, .. }: &Descriptor) -> Vec<String> {
        let mut concerns = Vec::new();
        if floor.edition.is_v1() {
            concerns.push("Its floor is of edition 1, whose tasks may have weaker guards.".into());
        }
        if floor.min_participants < self.floor.min_participants {
            concerns.push(format!(
                "A result could be of as few as {} devices, where the terms ask for {}.",
                count(floor.min_participants.into()),
                count(self.floor.min_participants.into())
            ));
        }
        match (floor.max_epsilon, self.floor.max_epsilon) {
            (Some(asked), Some(most)) if asked > most => concerns.push(format!(
                "One round could have epsilon = {asked}, where the terms allow {most}. It could then \
                 multiply the odds of a guess about a device by {:.1}, in place of {:.1}.",
                f64::from(asked).exp(),
                f64::from(most).exp()
            )),
            (None, Some(_)) => {
                concerns.push("Its tasks may have any epsilon, so their noise may hide nothing.".into());
            }
            _ => {}
        }
        if !floor.takes_exact_tasks() {
            return concerns;
        }
        if !self.floor.allow_exact {
            concerns.push(
                "Its tasks may do without noise, and its devices have no budget. \
                 A small group, or a round filled with the owner's own accounts, then shows a device's values."
                    .into(),
            );
            return concerns;
        }
        if floor.max_dropout > self.floor.max_dropout {
            concerns.push(format!(
                "An exact round could leave out {} of the roster, where the terms allow {}. \
                 The more it may leave out, the more easily the owner can pick out a few devices.",
                floor.max_dropout, self.floor.max_dropout
            ));
        }
        if floor.min_coverage < self.floor.min_coverage {
            concerns.push(format!(
                "A stream's total could cover only {} of a window, where the terms ask for {}. \
                 It then comes closer to showing single readings.",
                floor.min_coverage, self.floor.min_coverage
            ));
        }
        concerns
    }

    fn about_budget(&self, descriptor: &Descriptor) -> Option<String> {
        match descriptor.budget {
            Some(budget) if self.allows_budget(&budget) => None,
            Some(budget) => Some(format!(
                "A device could give up {budget}, where the terms allow {}. \
                 The owner would learn a value that does not change sooner.",
                self.budget
            )),
            // The floor's own concern says so.
            None if descriptor.floor.takes_exact_tasks() => None,
            None => Some(
                "Its devices have no budget, so by enough rounds the owner can average the noise away.".into(),
            ),
        }
    }

    fn about_quotas(&self, asked: Allowance) -> Vec<String> {
        let given = self.quotas;
        let quotas = [
            (
                asked.registrations,
                given.registrations,
                "devices",
                "Each takes a row of the database.",
            ),
            (
                asked.releases_per_day,
                given.releases_per_day,
                "releases a day",
                "Each takes time, and is kept for good.",
            ),
            (
                asked.task_wires,
                given.task_wires,
                "wires in a task",
                "A wider task makes each release dearer.",
            ),
            (
                asked.streams,
                given.streams,
                "streams",
                "Each has a key to keep, and work in every query.",
            ),
        ];
        let concern = |(asked, given, what, cost): (u32, u32, &str, &str)| {
            let [asked, given] = [asked, given].map(|quota| count(quota.into()));
            format!("It asks for {asked} {what}, where the terms give {given}. {cost}")
        };
        quotas.into_iter().filter(|(asked, given, ..)| asked > given).map(concern).collect()
    }

    /// Whether `budget` is no looser than that of the terms.
    ///
    /// A budget with a shorter period renews several times within that one's, and those add up.
    pub fn allows_budget(&self, budget: &Budget) -> bool {
        let renewals = self.budget.period.0.div_ceil(budget.period.0);
        let epsilon = budget.epsilon.millionths().saturating_mul(renewals);
        let delta = f64::from(budget.delta) * renewals as f64;
        epsilon <= self.budget.epsilon.millionths() && delta <= self.budget.delta.into()
    }
}

//! A population's descriptor, and the tasks that it admits.

mod checks;
mod message;
mod words;

use std::collections::{BTreeMap, BTreeSet};

use ed25519_dalek::VerifyingKey;
use heli_crypto::{Canonical, Digest};
use heli_task::{Budget, CohortPlan, Definition, Floor, Span, Task, TaskError};
use serde::{Deserialize, Serialize};

use crate::{Admission, Reason, Refusal, Role};

/// Stands for the tenant in the issuer of an app that takes accounts from many Microsoft Entra tenants.
pub const TENANT_PLACEHOLDER: &str = "{tenantid}";

/// What clients and all servers agree on about a population. Its hash is the population's id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Descriptor {
    /// Random bytes, which give each population an id of its own.
    #[serde(with = "hex")]
    pub nonce: [u8; 32],
    /// Who decides which devices may join.
    #[serde(default, skip_serializing_if = "Admission::is_independent")]
    pub admission: Admission,
    /// The `iss` claim that every credential must have. It is empty under open admission.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub issuer: String,
    /// The claim that names a credential's identity, if that is not `sub`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject_claim: Option<String>,
    /// The claims that every credential must have, each with the values that it may have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub required_claims: BTreeMap<String, BTreeSet<String>>,
    /// The least privacy that its tasks may give.
    pub floor: Floor,
    /// The most privacy that one device gives up in a period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// How long a device may go without a report before it leaves the roster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_silence: Option<Span>,
    /// The aggregator.
    pub aggregator: KeyHolder,
    /// The first decryptor.
    pub decryptor: KeyHolder,
    /// Each decryptor after the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub further_decryptors: Vec<KeyHolder>,
}

impl Descriptor {
    /// The name of the issuer whose key lies in an operator's own config.
    pub const TRIAL_ISSUER: &str = "heli-trial-issuer";

    /// Whether its operator can invent clients, so that it is fit only for trying Heli out.
    pub fn is_trial(&self) -> bool {
        self.issuer == Self::TRIAL_ISSUER
    }

    /// An audience that both populations use, for different servers.
    ///
    /// The server that gets such a credential in one population could use it to join the other.
    pub fn crossed_audience(&self, other: &Self) -> Option<&str> {
        // Under other admissions a credential gives no power over anyone's privacy.
        if !self.admission.is_independent() && !other.admission.is_independent() {
            return None;
        }
        let is_crossed = |own: &&KeyHolder| {
            let mut theirs = other.roles().map(|role| other.holder(role));
            theirs.any(|theirs| {
                theirs.audience == own.audience && theirs.signing_key != own.signing_key
            })
        };
        let holder = self.roles().map(|role| self.holder(role)).find(is_crossed)?;
        (self.issuer == other.issuer).then_some(&holder.audience)
    }

    /// The population's id: a hash of all that is here.
    pub fn id(&self) -> Digest {
        let out = Canonical::new("population").bytes(self.nonce).bytes(&self.issuer);
        let holders = Vec::from_iter(self.roles().map(|role| self.holder(role)));
        let encode = |out: Canonical, holder: &&KeyHolder| {
            out.bytes(holder.signing_key).bytes(&holder.audience)
        };
        self.encode_later_keys(self.floor.encode(out).list(&holders, encode)).digest()
    }

    /// Adds the keys that the first release lacked. A descriptor with none of them keeps its id.
    fn encode_later_keys(&self, out: Canonical) -> Canonical {
        if !self.has_later_keys() {
            return out;
        }
        let required = Vec::from_iter(&self.required_claims);
        out.bytes(self.admission.as_str())
            .bytes(self.subject_claim())
            .list(&required, |out, (name, values)| {
                out.bytes(name).list(&Vec::from_iter(*values), |out, value| out.bytes(value))
            })
            .list(self.budget.as_slice(), |out, budget| budget.encode(out))
            .list(self.max_silence.as_slice(), |out, span| out.number(span.0))
    }

    fn has_later_keys(&self) -> bool {
        !self.admission.is_independent()
            || self.subject_claim.is_some()
            || !self.required_claims.is_empty()
            || self.budget.is_some()
            || self.max_silence.is_some()
    }

    /// The claim that names a credential's identity.
    pub fn subject_claim(&self) -> &str {
        self.subject_claim.as_deref().unwrap_or("sub")
    }

    /// Whether the server in `role` checks a credential when a device joins.
    pub fn checks_credentials(&self, role: Role) -> bool {
        match self.admission {
            Admission::Open => false,
            Admission::Owner => role == Role::Aggregator,
            Admission::Independent => true,
        }
    }

    /// How many decryptors it has.
    pub fn decryptor_count(&self) -> usize {
        1 + self.further_decryptors.len()
    }

    /// The role of each decryptor, in order.
    pub fn decryptors(&self) -> impl Iterator<Item = Role> + Clone + use<> {
        Role::decryptors(self.decryptor_count())
    }

    /// The aggregator, and then the decryptors.
    pub fn roles(&self) -> impl Iterator<Item = Role> + Clone + use<> {
        Role::all(self.decryptor_count())
    }

    /// The role of the server that has this key, if it is one of the population's.
    pub fn role_of(&self, signing_key: &VerifyingKey) -> Option<Role> {
        self.roles().find(|role| self.holder(*role).signing_key == signing_key.to_bytes())
    }

    /// The key and the audience of the server in `role`.
    ///
    /// # Panics
    /// Unless `role` is one of [`Self::roles`].
    pub fn holder(&self, role: Role) -> &KeyHolder {
        match role {
            Role::Aggregator => &self.aggregator,
            Role::Decryptor => &self.decryptor,
            Role::ExtraDecryptor(index) => &self.further_decryptors[index],
        }
    }

    /// The task of `definition` in this population, if it meets the floor and fits the budget.
    pub fn task(&self, definition: Definition) -> Result<Task, Refusal> {
        if let Err(weakness) = self.floor.admit(&definition) {
            let name = definition.name();
            let message = format!("task {name} is weaker than its population's floor: {weakness}");
            return Err(Refusal::new(Reason::BelowFloor, message));
        }
        if !definition.kind().facts().allows_further_decryptors && self.decryptor_count() > 1 {
            let message =
                "a stream is shared between two servers, so its population must have one decryptor";
            return Err(Refusal::new(Reason::InvalidTask, message));
        }
        if definition.max_weight().is_some() && !self.admission.is_independent() {
            let message = "a task with max_weight needs independent admission, \
                           under which every server reads a device's weight from its credential";
            return Err(Refusal::new(Reason::InvalidTask, message));
        }
        if definition.plan::<CohortPlan>().is_ok() && !self.admission.is_independent() {
            let message = "a task with cohorts needs independent admission: \
                           an aggregator that can invent members can read a real one's vector";
            return Err(Refusal::new(Reason::InvalidTask, message));
        }
        if let Some(budget) = &self.budget {
            definition
                .check_fits(budget)
                .map_err(|error| Refusal::new(Reason::OverBudget, error.to_string()))?;
        }
        Ok(Task::new(&self.id(), definition))
    }

    /// Reads a stored definition that another party sent, and makes its [task](Self::task).
    pub fn task_from_toml(&self, text: &str) -> Result<Task, Refusal> {
        self.task(Definition::from_stored(text).map_err(invalid_task)?)
    }

    /// Reads the file of a new task, and makes its [task](Self::task).
    pub fn new_task(&self, text: &str) -> Result<Task, Refusal> {
        self.task(Definition::from_toml(text).map_err(invalid_task)?)
    }

    /// Refuses a credential unless, of all the servers, its `audiences` name `role` alone.
    pub fn check_audience(&self, role: Role, audiences: &Audiences) -> Result<(), Refusal> {
        let is_named = |role: &Role| {
            self.checks_credentials(*role) && audiences.contains(&self.holder(*role).audience)
        };
        if self.roles().filter(is_named).eq([role]) {
            return Ok(());
        }
        let own = &self.holder(role).audience;
        let others = if self.admission.is_independent() { ", and no other server's" } else { "" };
        let message = format!("the {role}'s credential must have the audience {own:?}{others}");
        Err(Refusal::new(Reason::WrongAudience, message))
    }
}

fn invalid_task(error: TaskError) -> Refusal {
    // The message travels in a header, and a syntax error quotes a whole line.
    Refusal::new(Reason::InvalidTask, format!("{:.500}", error.to_string()))
}

/// A JWT's `aud` claim.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Audiences {
    /// A single audience.
    One(String),
    /// A list of audiences.
    Many(Vec<String>),
}

impl Audiences {
    fn contains(&self, audience: &String) -> bool {
        match self {
            Self::One(only) => only == audience,
            Self::Many(all) => all.contains(audience),
        }
    }
}

/// A server that holds a share of every client's key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyHolder {
    /// The server's public Ed25519 key.
    #[serde(with = "hex")]
    pub signing_key: [u8; 32],
    /// The `aud` claim of the credentials that are meant for this server, if it checks any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub audience: String,
}

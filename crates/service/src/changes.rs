//! Says in words what an administrative call would change.
//!
//! The words hold no secret and no subject. A call's fields are not yet checked, so they are cleaned and cut short.

use heli_api::methods::{Call, Method};
use heli_api::proto::*;
use heli_task::Span;

/// A call's population, which is empty if it has none, and what it changes.
type Described = (String, String);

/// Describes the encoded `message` of a call to `method`, unless that only reads.
pub(crate) fn describe(method: &Method, message: &[u8]) -> Option<Described> {
    let call = Encoded { method, message };
    (of_populations(call).or_else(|| of_tokens(call)))
        .or_else(|| of_tasks(call))
        .or_else(|| of_intake(call))
}

#[derive(Clone, Copy)]
struct Encoded<'a> {
    method: &'a Method,
    message: &'a [u8],
}

impl Encoded<'_> {
    /// The request, if the call is to the method that takes a `C`.
    fn read<C: Call + Default>(self) -> Option<C> {
        (self.method.path == C::METHOD.path).then(|| C::decode(self.message).ok())?
    }
}

fn of_populations(call: Encoded) -> Option<Described> {
    if let Some(PutPopulationRequest { name, settings, release_tokens, .. }) = call.read() {
        let tokens = if release_tokens.is_empty() { "" } else { "; new release tokens" };
        let settings = describe_settings(&settings.unwrap_or_default());
        return Some((name, format!("put the population: {settings}{tokens}")));
    }
    if let Some(SignUpRequest { name, settings, .. }) = call.read() {
        let url = settings.unwrap_or_default().decryptor_url;
        return Some((name, format!("applied to the decryptor at {}", short(&url))));
    }
    let RevokeClientRequest { population, .. } = call.read()?;
    Some((population, "revoked a client".into()))
}

fn describe_settings(settings: &PopulationSettings) -> String {
    let mut parts = vec![Allowance::in_force(settings).describe()];
    if !settings.decryptor_url.is_empty() {
        parts.push(format!("the decryptor at {}", short(&settings.decryptor_url)));
    }
    if !settings.allowed_origins.is_empty() {
        parts.push(format!("pages from {}", short(&settings.allowed_origins.join(", "))));
    }
    if !settings.issuer_keys.is_empty() {
        parts.push("pinned issuer keys".into());
    }
    if settings.allow_overlap {
        parts.push("overlapping exact rounds".into());
    }
    parts.join("; ")
}

fn of_tokens(call: Encoded) -> Option<Described> {
    if let Some(request) = call.read::<CreateTokenRequest>() {
        let mut what = format!("made a token with the scope {}", request.scope().name());
        if !request.holder.is_empty() {
            what += &format!(", for {}", short(&request.holder));
        }
        return Some((request.population, what));
    }
    if let Some(RotateTokenRequest { population, id, overlap_seconds }) = call.read() {
        let overlap = Span(overlap_seconds.into());
        return Some((population, format!("rotated token {id}, with an overlap of {overlap}")));
    }
    let RevokeTokenRequest { population, id } = call.read()?;
    Some((population, format!("revoked token {id}")))
}

fn of_tasks(call: Encoded) -> Option<Described> {
    let of_round =
        |task: String, round: String| format!("round {} of {}", short(&round), short(&task));
    if let Some(CreateTaskRequest { population, definition }) = call.read() {
        return Some((population, format!("created {}", task_in(&definition))));
    }
    if let Some(EndTaskRequest { population, task }) = call.read() {
        return Some((population, format!("ended task {}", short(&task))));
    }
    if let Some(CloseRoundRequest { population, task, round, early }) = call.read() {
        let early = if early { " early" } else { "" };
        return Some((population, format!("closed {}{early}", of_round(task, round))));
    }
    if let Some(AbandonRoundRequest { population, task, round }) = call.read() {
        return Some((population, format!("abandoned {}", of_round(task, round))));
    }
    if let Some(EndStageRequest { population, task, round, .. }) = call.read() {
        return Some((population, format!("ended a stage of {}", of_round(task, round))));
    }
    // A reading can be in only one total, so a query uses something up.
    let QueryStreamsRequest { population, task, .. } = call.read()?;
    Some((population, format!("queried the streams of {}", short(&task))))
}

/// Names the task of a file, without the work of compiling it.
fn task_in(file: &str) -> String {
    let is_small = file.len() <= heli_task::MAX_FILE_BYTES;
    let table: toml::Table = is_small.then(|| file.parse().ok()).flatten().unwrap_or_default();
    let name = short(table.get("name").and_then(toml::Value::as_str).unwrap_or_default());
    match table.get("version").and_then(toml::Value::as_integer) {
        Some(version) => format!("version {version} of task {name}"),
        None => format!("task {name}"),
    }
}

fn of_intake(call: Encoded) -> Option<Described> {
    let what = if let Some(PublishTermsRequest { terms }) = call.read() {
        let terms = heli_api::Terms::try_from(terms.unwrap_or_default());
        format!("published terms: {}", terms.map(|terms| terms.describe().join("; ")).ok()?)
    } else if let Some(CreateInvitationRequest { invitee, .. }) = call.read() {
        format!("invited {}", short(&invitee))
    } else if let Some(RevokeInvitationRequest { id }) = call.read() {
        format!("withdrew invitation {id}")
    } else {
        let DecideApplicationRequest { id, approve, .. } = call.read()?;
        format!("{} application {id}", if approve { "approved" } else { "declined" })
    };
    Some((String::new(), what))
}

/// The start of a caller's text, with a mark in place of each control character.
pub(crate) fn short(text: &str) -> String {
    let shown = |character: char| if character.is_control() { '\u{fffd}' } else { character };
    text.chars().take(200).map(shown).collect()
}

use heli_admin::{Admin, NewPopulation, Profile, TrialIssuer};
use heli_api::Role;
use heli_api::proto::Scope;
use heli_task::{Floor, Name};

const POPULATION: &str = "dev";

/// What a program says when it has made a population with [`populate_for_trial`].
pub const TRIAL_NOTICE: &str = "This is a trial, and gives no privacy: one operator has every \
    server and can invent clients, and the population takes exact tasks and overlapping rounds.";

/// Gives the servers a population that a trial issuer admits, and completes `profile` for it.
/// Run again, it keeps the population, and sets its issuer keys and quotas once more.
pub async fn populate_for_trial(mut profile: Profile) -> anyhow::Result<Admin> {
    let name = POPULATION.parse::<Name>()?;
    let issuer = profile.trial_issuer.get_or_insert_with(TrialIssuer::generate).clone();
    profile.population = Some(name.clone());
    let mut admin = Admin::new(profile)?;
    // The floor is part of the id, so a population that exists keeps its own.
    let known = admin.find_descriptor(Role::Decryptor, &name).await?;
    let floor = known.map_or(Floor::LOWEST, |known| known.floor);
    let new = NewPopulation::new(&name, issuer.name.clone(), floor);
    admin
        .create_population(&name, new, |settings| {
            settings.issuer_keys = issuer.jwks();
            // So that a trial can have rounds of a few seconds.
            settings.max_releases_per_day = 1_000_000;
            settings.max_streams = 1_000_000;
            settings.max_task_wires = u32::MAX;
            settings.allow_overlap = true;
            settings.allow_early_close = true;
        })
        .await?;
    if admin.profile.aggregator.results_token.is_none() {
        let token = admin.create_token(&name, Scope::Results).await?;
        admin.profile.aggregator.results_token = Some(token.secret);
    }
    Ok(admin)
}

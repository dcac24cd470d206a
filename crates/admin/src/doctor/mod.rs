//! Checks a deployment from end to end, as far as a profile's tokens reach.

mod app;
mod finding;
mod population;
mod server;

use heli_api::{ClientConfig, Role};

use self::finding::Findings;
pub use self::finding::{Finding, Verdict};
use crate::Admin;

impl Admin {
    /// Runs every check. `clock` gives this machine's time, and `app` is a client config to check as well.
    pub async fn examine(
        &self,
        clock: impl Fn() -> u64,
        app: Option<&ClientConfig>,
    ) -> Vec<Finding> {
        let mut findings = Findings::default();
        let mut can_administer_aggregator = false;
        for role in self.profile.roles() {
            let can_administer = server::check(self, role, &clock, &mut findings).await;
            can_administer_aggregator |= can_administer && role == Role::Aggregator;
        }
        if findings.0.is_empty() {
            findings
                .about("config")
                .fail("It names no server.", "Set `url` under [aggregator] or [decryptor].");
        }
        if can_administer_aggregator && population::check(self, clock(), &mut findings).await {
            if let Some(app) = app {
                app::check(self, app, &mut findings).await;
            }
        } else if app.is_some() {
            let remedy = "It needs the aggregator's `token`, and a population.";
            findings.about("client config").warn("It was not checked.", remedy);
        }
        findings.0
    }
}

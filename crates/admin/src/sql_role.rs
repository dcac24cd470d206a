//! The SQL that lets a database user read one population's results.

use anyhow::ensure;
use heli_api::Descriptor;
use heli_task::Name;

/// PostgreSQL cuts a longer name short, so two populations' users could become one.
const MAX_ROLE_BYTES: usize = 63;

/// A script for the administrator of the aggregator's database, which creates `user` with no password.
///
/// It fails if the user exists, so it can never restrict or widen one that is in use.
pub fn sql_role(population: &Descriptor, user: &Name) -> anyhow::Result<String> {
    ensure!(
        user.as_str().len() <= MAX_ROLE_BYTES,
        "a database user's name has at most {MAX_ROLE_BYTES} bytes"
    );
    // The views show a population's rows to the members of this role.
    let readers = format!("heli_{}", hex::encode(&population.id().0[..12]));
    Ok(format!(
        r#"BEGIN;
DO $$ BEGIN CREATE ROLE {readers} NOLOGIN; EXCEPTION WHEN duplicate_object THEN END $$;
CREATE ROLE "{user}" LOGIN CONNECTION LIMIT 10 IN ROLE {readers};
ALTER ROLE "{user}" SET default_transaction_read_only = on;
ALTER ROLE "{user}" SET statement_timeout = '1min';
ALTER ROLE "{user}" SET idle_in_transaction_session_timeout = '1min';
-- PostgreSQL 14 lets every user create objects beside the service's tables.
DO $$ BEGIN
    EXECUTE format('GRANT CREATE ON SCHEMA public TO %I', (SELECT viewowner FROM pg_views WHERE viewname = 'heli_figures'));
END $$;
REVOKE CREATE ON SCHEMA public FROM PUBLIC;
COMMIT;"#
    ))
}

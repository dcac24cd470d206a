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
    ensure!(
        !user.as_str().starts_with("heli_"),
        "names that start with heli_ are kept for the populations' roles"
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
-- By default, any user can fill the disk, or take the locks that the service needs. Leave that to the service.
DO $$
DECLARE
    service text := (SELECT viewowner FROM pg_views WHERE viewname = 'heli_figures');
    routine regprocedure;
BEGIN
    EXECUTE format('GRANT CREATE ON SCHEMA public TO %I', service);
    REVOKE CREATE ON SCHEMA public FROM PUBLIC;
    EXECUTE format('REVOKE TEMPORARY ON DATABASE %I FROM PUBLIC', current_database());
    FOR routine IN SELECT oid FROM pg_proc WHERE proname ~ '^pg_(try_)?advisory_(xact_)?lock|^lo_(creat|from_bytea)' LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', routine, service);
        EXECUTE format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', routine);
    END LOOP;
END $$;
COMMIT;"#
    ))
}

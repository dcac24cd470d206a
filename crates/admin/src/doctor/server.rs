//! The checks of one server: its addresses, its tokens, its clocks, its certificate and its high-water mark.

use heli_api::proto::{
    CertificateState, CheckInRequest, CheckServerRequest, DescribeTokenRequest, GetTermsRequest,
    Scope,
};
use heli_api::{Endpoint, Reason, Refusal, Role, call, call_as};
use heli_task::{DAY, Time};

use super::finding::{Check, Findings};
use crate::{Admin, ServerAccess};

/// Servers allow a minute between clocks, so a failure here comes before they refuse anything.
const MOST_SECONDS_OFF: u64 = 30;
const CERTIFICATE_NOTICE_SECONDS: u64 = 14 * DAY;

/// Checks the server in `role`, if the profile has it. It returns whether the profile can administer it.
pub(super) async fn check(
    admin: &Admin,
    role: Role,
    clock: impl Fn() -> u64,
    findings: &mut Findings,
) -> bool {
    let Ok(access) = admin.profile.server(role) else { return false };
    // Unless devices call a decryptor, an owner's machine need not reach it. The aggregator's link to it is checked.
    let is_own = role == Role::Aggregator || access.token.is_some();
    if !is_own || access.admin_url().is_empty() {
        return false;
    }
    check_public_address(access, role, findings.about(format!("{role}'s address"))).await;
    if let Some(token) = &access.results_token {
        check_token(admin, role, token, Scope::Results, findings.about("results token")).await;
    }
    let check = findings.about(format!("{role}'s token"));
    let Some(token) = &access.token else {
        check.warn(
            "The config has none, so the server itself is not checked.",
            format!("Set `token` under [{role}]."),
        );
        return false;
    };
    if !check_token(admin, role, token, Scope::Admin, check).await {
        return false;
    }
    check_state(admin, role, clock, findings).await;
    true
}

async fn check_public_address(access: &ServerAccess, role: Role, check: Check<'_>) {
    match access.endpoint() {
        Ok(endpoint) => match probe(&endpoint, role).await {
            Ok(()) => check.pass(format!("It answers at {}.", access.url)),
            Err(refusal) => unreachable(&refusal, role, "url", &access.url, check),
        },
        Err(error) => {
            check.fail(format!("{error:#}"), format!("Correct `tls_roots` under [{role}]."))
        }
    }
}

/// Makes an empty call that only the server in `role` has, and only on its public address.
pub(super) async fn probe(endpoint: &Endpoint, role: Role) -> Result<(), Refusal> {
    let channel =
        endpoint.channel().map_err(|error| Refusal::new(Reason::Unavailable, error.to_string()))?;
    let answer = match role {
        Role::Aggregator => call(channel, CheckInRequest::default()).await.map(drop),
        _ => call(channel, GetTermsRequest {}).await.map(drop),
    };
    match answer {
        Err(refusal) if matches!(refusal.reason, Reason::Unavailable | Reason::Unspecified) => {
            Err(refusal)
        }
        _ => Ok(()),
    }
}

fn unreachable(refusal: &Refusal, role: Role, key: &str, url: &str, check: Check) {
    let message = &refusal.message;
    let remedy = if refusal.reason == Reason::Unspecified {
        format!("Something else answers there. Correct `{key}` under [{role}].")
    } else if message.contains("certificate expired") {
        "Renew the certificate. The server reads its `tls_cert` again by itself.".into()
    } else if message.contains("not valid for name") {
        let tunnel = if key == "admin_url" { " For a tunnel, set `admin_tls_name`." } else { "" };
        format!(
            "The certificate is for another name. Use that name in `{key}`, or get a certificate for this one.{tunnel}"
        )
    } else if message.contains("certificate") {
        format!(
            "This machine does not trust the certificate. Set `tls_roots` under [{role}] to the authority that signed it."
        )
    } else {
        format!(
            "Start the server, or correct `{key}` under [{role}]. If it runs, see that it reaches its database."
        )
    };
    check.fail(format!("{url}: {message}"), remedy);
}

/// Returns whether the token works, has `scope`, and reaches the profile's population.
async fn check_token(
    admin: &Admin,
    role: Role,
    token: &str,
    scope: Scope,
    check: Check<'_>,
) -> bool {
    let remedy = match scope {
        Scope::Results => {
            "Make one with `heli token create results`, and set it as `results_token`.".to_owned()
        }
        _ => format!(
            "Set `token` under [{role}] to the server's operator token, or to the population's admin token."
        ),
    };
    let answer = match admin.authorized(role, "token", Some(token)) {
        Ok(caller) => call_as(caller, DescribeTokenRequest {}).await.map_err(Refusal::from),
        Err(error) => Err(Refusal::invalid(error.to_string())),
    };
    let chosen = admin.profile.population.as_ref();
    match answer.map(tonic::Response::into_inner) {
        Err(refusal) if matches!(refusal.reason, Reason::Unavailable | Reason::Unspecified) => {
            let url = admin.profile.server(role).map(ServerAccess::admin_url).unwrap_or_default();
            unreachable(&refusal, role, "admin_url", url, check);
        }
        Err(refusal) => check.fail(format!("The server does not take it: {refusal}"), remedy),
        Ok(found) if found.scope() != scope => {
            check.fail(
                format!("It has the scope {}, and needs {}.", found.scope().name(), scope.name()),
                remedy,
            );
        }
        Ok(found)
            if !found.population.is_empty()
                && chosen.is_some_and(|name| name.as_str() != found.population) =>
        {
            check.fail(format!("It is for another population, {}.", found.population), remedy);
        }
        Ok(found) => {
            check.pass(format!("It is that of {}.", found.name));
            return true;
        }
    }
    false
}

async fn check_state(admin: &Admin, role: Role, clock: impl Fn() -> u64, findings: &mut Findings) {
    let state = match admin.call(role, CheckServerRequest {}).await {
        Ok(state) => state,
        Err(error) => return findings.about(role.to_string()).broke(&error),
    };
    let now = clock();
    let ahead = state.time.cast_signed().saturating_sub(now.cast_signed());
    check_clock(ahead, "this machine's", findings.about(format!("{role}'s clock")));
    check_clock(
        state.clock_difference,
        "its database's",
        findings.about(format!("{role}'s clock")),
    );
    if let Some(certificate) = &state.certificate {
        check_certificate(
            certificate,
            "tls_cert",
            now,
            findings.about(format!("{role}'s certificate")),
        );
    }
    let check = findings.about(format!("{role}'s high-water mark"));
    if state.mark_problem.is_empty() {
        check.pass("It agrees with the database.");
    } else {
        let remedy = "If the database was restored, run `recover`. Otherwise make the mark readable and writable again. \
                      See docs/restores.md.";
        check.fail(state.mark_problem, remedy);
    }
    if state.has_open_administration {
        findings.about(format!("{role}'s administration")).warn(
            "It is served on the public address, where anyone can try tokens.",
            "Set `admin_listen` to a private address, and `admin_url` in the config.",
        );
    }
}

pub(super) fn check_clock(seconds_ahead: i64, other: &str, check: Check) {
    let seconds = seconds_ahead.unsigned_abs();
    if seconds <= MOST_SECONDS_OFF {
        return check.pass(format!("It agrees with {other}."));
    }
    let side = if seconds_ahead > 0 { "ahead of" } else { "behind" };
    check
        .fail(format!("It is {seconds} seconds {side} {other}."), "Have both machines follow NTP.");
}

pub(super) fn check_certificate(
    certificate: &CertificateState,
    setting: &str,
    now: u64,
    check: Check,
) {
    let remedy = format!(
        "Put a new certificate in the file `{setting}`, and its key in the key's file. The server needs no restart."
    );
    let expires_at = Time(certificate.expires_at.max(0).cast_unsigned());
    if !certificate.problem.is_empty() {
        check.fail(&certificate.problem, remedy);
    } else if expires_at.0 <= now {
        check.fail(format!("It expired at {expires_at}."), remedy);
    } else if expires_at.0 <= now + CERTIFICATE_NOTICE_SECONDS {
        check.warn(format!("It expires soon, at {expires_at}."), remedy);
    } else {
        check.pass(format!("It lasts until {expires_at}."));
    }
}

//! What to do when the aggregator's call to a decryptor fails.

use heli_api::Reason;

/// The remedy for a call to a decryptor that failed for `reason`, with this message.
pub(crate) fn for_link(reason: Reason, message: &str) -> &'static str {
    // A decryptor that does not trust the client certificate ends the handshake with an alert.
    let is_turned_away = reason == Reason::Unavailable && message.contains("fatal alert");
    match if is_turned_away { Reason::CertificateRequired } else { reason } {
        Reason::InvalidToken | Reason::Forbidden => {
            "The decryptor does not take the release token. Ask its operator for a new one, and store it with \
             `heli population put NAME --release-token-file FILE`."
        }
        Reason::CertificateRequired => {
            "The decryptor asks for a client certificate. Give the aggregator one that the decryptor's operator \
             trusts, with `tls_client_cert` and `tls_client_key`."
        }
        Reason::UnknownPopulation | Reason::InvalidSignature => {
            "That is not the decryptor that took this population on. Correct its `url` in the config, and run \
             `heli population put NAME`."
        }
        Reason::QuotaExceeded => {
            "The population has used up a quota at the decryptor. Wait, or ask its operator to raise it."
        }
        Reason::NeedsRecovery => {
            "A database has gone back in time. Its operator must run `recover`, as docs/restores.md says."
        }
        Reason::OverlappingSet => {
            "The round's devices overlap with those of another exact round, so the decryptor will not release it. \
             Abandon the round, or ask the decryptor's operator to allow overlap."
        }
        Reason::RoundNotEnded | Reason::RoundNotStarted => {
            "The servers' clocks differ. Have both follow NTP."
        }
        Reason::Unavailable if message.contains("certificate") => {
            "The aggregator does not trust the decryptor's certificate. If it has expired, tell its operator. Otherwise \
             set `tls_roots` under [decryptor] in the config, and run `heli population put NAME`."
        }
        Reason::Unavailable | Reason::Overloaded | Reason::RateLimited => {
            "The aggregator cannot reach the decryptor, and keeps trying. Ask its operator whether it is up. If it has \
             moved, set its `url` in the config, and run `heli population put NAME`."
        }
        _ => "Look the reason up in docs/reasons.md.",
    }
}

//! The settings that both services have. Each comes from a flag, else the environment, else the file.

use std::net::{AddrParseError, IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use heli_task::Span;
use ipnet::IpNet;
use zeroize::Zeroizing;

/// The settings that both servers have.
#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Config {
    /// The address to serve gRPC on. Port 0 picks a free one
    #[arg(long, env = "HELI_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:7400")]
    pub listen: SocketAddr,

    /// Serve administration, results and the console here, and not on --listen
    #[arg(long, env = "HELI_ADMIN_LISTEN", value_name = "ADDRESS")]
    pub admin_listen: Option<SocketAddr>,

    /// Serve /metrics, /healthz and /readyz here
    #[arg(long, env = "HELI_METRICS_LISTEN", value_name = "ADDRESS")]
    pub metrics_listen: Option<SocketAddr>,

    /// The server's PEM certificate chain. It is read again when it changes
    #[arg(long, env = "HELI_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,

    /// The PEM private key of --tls-cert
    #[arg(long, env = "HELI_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,

    /// The links that may go without TLS, separated by commas
    #[arg(long, env = "HELI_PLAINTEXT", value_name = "LINKS", value_delimiter = ',')]
    pub plaintext: Vec<Link>,

    /// This service's own PostgreSQL database
    #[arg(long, env = "HELI_DATABASE_URL", value_name = "URL")]
    pub database_url: Option<String>,

    /// A file that holds --database-url
    #[arg(long, env = "HELI_DATABASE_URL_FILE", value_name = "FILE")]
    pub database_url_file: Option<PathBuf>,

    /// The most connections to the database
    #[arg(long, env = "HELI_DATABASE_CONNECTIONS", value_name = "N", default_value = "20")]
    #[arg(value_parser = clap::value_parser!(u32).range(4..))]
    pub database_connections: u32,

    /// The file of the high-water mark, which shows a database that was rolled back. Replicas share
    /// it, and it must not be restored with the database [default: in ~/.local/state/heli]
    #[arg(long, env = "HELI_MARK_FILE", value_name = "FILE")]
    pub mark_file: Option<PathBuf>,

    /// In a pod, the ConfigMap that holds the high-water mark, in place of a file
    #[arg(long, env = "HELI_MARK_CONFIG_MAP", value_name = "NAME")]
    pub mark_config_map: Option<String>,

    /// The key for the secrets in the database, as 64 hex digits. Of several, separated by commas,
    /// the first seals and all open
    #[arg(long, env = "HELI_SECRET_KEY", value_name = "KEYS")]
    pub secret_key: Option<String>,

    /// A file that holds --secret-key
    #[arg(long, env = "HELI_SECRET_KEY_FILE", value_name = "FILE")]
    pub secret_key_file: Option<PathBuf>,

    /// The bearer token of this service's operator, of at least 32 characters. Several, separated
    /// by commas, all work
    #[arg(long, env = "HELI_OPERATOR_TOKEN", value_name = "TOKENS")]
    pub operator_token: Option<String>,

    /// A file that holds --operator-token
    #[arg(long, env = "HELI_OPERATOR_TOKEN_FILE", value_name = "FILE")]
    pub operator_token_file: Option<PathBuf>,

    /// The most open connections on each address
    #[arg(long, env = "HELI_MAX_CONNECTIONS", value_name = "N", default_value = "10000")]
    pub max_connections: NonZeroU32,

    /// How long a connection may stay open with no call
    #[arg(long, env = "HELI_IDLE_TIMEOUT", value_name = "SPAN", default_value = "15s")]
    idle_timeout: Span,

    /// The most calls a second from one IP address
    #[arg(long, env = "HELI_MAX_CALLS_PER_SECOND", value_name = "N", default_value = "5000")]
    pub max_calls_per_second: NonZeroU32,

    /// The addresses or ranges of proxies whose X-Forwarded-For names the client, separated by commas
    #[arg(long, env = "HELI_TRUSTED_PROXIES", value_name = "RANGES", value_delimiter = ',')]
    pub(crate) trusted_proxies: Vec<Network>,

    /// How long to go on serving after SIGTERM while not ready, so that load balancers notice
    #[arg(long, env = "HELI_SHUTDOWN_DELAY", value_name = "SPAN", default_value = "0s")]
    pub shutdown_delay: Span,

    /// The least severe events to log: error, warn, info, debug or trace
    #[arg(long, env = "HELI_LOG", value_name = "LEVEL", default_value = "info")]
    pub log: tracing::Level,

    /// How to write them to standard error
    #[arg(long, env = "HELI_LOG_FORMAT", value_name = "FORMAT", default_value = "json")]
    pub log_format: LogFormat,
}

impl Config {
    /// The settings whose values must never be shown.
    pub(crate) const SECRET: [&str; 3] = ["database_url", "secret_key", "operator_token"];

    pub(crate) fn idle_timeout(&self) -> Duration {
        Duration::from_secs(self.idle_timeout.0.max(1))
    }

    /// Whether the operator has allowed `link` to go without TLS.
    pub fn allows_plaintext(&self, link: Link) -> bool {
        self.plaintext.contains(&link) || self.plaintext.contains(&Link::All)
    }

    pub(crate) fn database_url(&self) -> anyhow::Result<Zeroizing<String>> {
        let text = secret_text(
            "database-url",
            self.database_url.as_deref(),
            self.database_url_file.as_deref(),
        )?;
        let url = text.trim_matches(is_blank);
        ensure!(!url.is_empty(), "set --database-url or --database-url-file");
        Ok(Zeroizing::new(url.to_owned()))
    }

    pub(crate) fn secret_keys(&self) -> anyhow::Result<Vec<Zeroizing<String>>> {
        secrets("secret-key", self.secret_key.as_deref(), self.secret_key_file.as_deref())
    }

    pub(crate) fn operator_tokens(&self) -> anyhow::Result<Vec<Zeroizing<String>>> {
        secrets(
            "operator-token",
            self.operator_token.as_deref(),
            self.operator_token_file.as_deref(),
        )
    }
}

fn secrets(
    flag: &str,
    value: Option<&str>,
    file: Option<&Path>,
) -> anyhow::Result<Vec<Zeroizing<String>>> {
    let text = secret_text(flag, value, file)?;
    let words = text.split(|c| c == ',' || is_blank(c));
    match Vec::from_iter(
        words.filter(|word| !word.is_empty()).map(|word| Zeroizing::new(word.to_owned())),
    ) {
        secrets if secrets.is_empty() => {
            bail!("set --{flag} or --{flag}-file; `openssl rand -hex 32` makes one")
        }
        secrets => Ok(secrets),
    }
}

fn secret_text(
    flag: &str,
    value: Option<&str>,
    file: Option<&Path>,
) -> anyhow::Result<Zeroizing<String>> {
    Ok(Zeroizing::new(match (value, file) {
        (Some(_), Some(_)) => bail!("set --{flag} or --{flag}-file, not both"),
        (None, Some(file)) => heli_api::read_settings_file(file)
            .with_context(|| format!("cannot read {}", file.display()))?,
        (value, None) => value.unwrap_or_default().to_owned(),
    }))
}

fn is_blank(c: char) -> bool {
    c == '\u{feff}' || c.is_whitespace()
}

/// A kind of connection that the operator can allow to go without TLS.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Link {
    /// This server's gRPC, as behind a proxy that ends TLS
    Grpc,
    /// Devices' gRPC-Web, beside TLS on the same port, for a browser on this machine
    Web,
    /// The console and the JSON API, beside TLS on the same port, for a browser on this machine
    Console,
    /// This server's metrics and probes
    Metrics,
    /// To PostgreSQL
    Database,
    /// To identity issuers
    Issuer,
    /// From an aggregator to decryptors
    Decryptor,
    /// Every link, for trials
    All,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

/// An address, or a range such as `10.0.0.0/8`.
#[derive(Clone, Copy)]
pub(crate) struct Network(pub(crate) IpNet);

impl FromStr for Network {
    type Err = AddrParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map(Self)
    }
}

use std::net::SocketAddr;

/// The settings of either service.
#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Config {
    /// The address to serve gRPC on. Port 0 picks a free one
    #[arg(long, env = "HELI_LISTEN", value_name = "ADDRESS")]
    pub listen: SocketAddr,

    /// This service's own PostgreSQL database
    #[arg(long, env = "HELI_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub database_url: String,

    /// The bearer token of this service's operator, of at least 32 characters
    #[arg(long, env = "HELI_OPERATOR_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    pub operator_token: String,
}

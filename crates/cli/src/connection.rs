//! The flags with which the first command finds a server, before there is a config.

use std::path::{self, PathBuf};

use anyhow::Context;
use heli_admin::ServerAccess;
use heli_api::Endpoint;
use heli_input::read_text;
use url::Url;

const MAX_TOKEN_FILE_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Your server, if there is no config yet")]
pub(crate) struct Connection {
    /// Its public address, such as `https://heli.example.org:7400`
    #[arg(long, value_name = "URL")]
    pub(crate) url: Option<String>,
    /// The address of its administration, if it has `admin_listen`
    #[arg(long, value_name = "URL", requires = "url")]
    pub(crate) admin_url: Option<String>,
    /// The name in the certificate there [default for an address on this machine: the name in --url]
    #[arg(long, value_name = "NAME", requires = "admin_url")]
    admin_tls_name: Option<String>,
    /// The file with its operator's token
    #[arg(long, value_name = "FILE", requires = "url")]
    pub(crate) token_file: Option<PathBuf>,
    /// The PEM certificates to trust for it, in place of the system's
    #[arg(long, value_name = "FILE", requires = "url")]
    pub(crate) tls_roots: Option<PathBuf>,
    /// Allow an `http` address
    #[arg(long, requires = "url")]
    plaintext: bool,
}

impl Connection {
    /// The way to the server, if the flags give one.
    pub(crate) fn access(&self) -> anyhow::Result<Option<ServerAccess>> {
        let Some(url) = &self.url else { return Ok(None) };
        let file = self
            .token_file
            .as_ref()
            .context("pass --token-file, with the server's operator_token_file")?;
        // While a token is being replaced, the file has two.
        let text = read_text(file, MAX_TOKEN_FILE_BYTES)?;
        let token = text.split(',').flat_map(str::split_whitespace).next();
        Ok(Some(ServerAccess {
            url: url.clone(),
            admin_url: self.admin_url.clone(),
            admin_tls_name: self.admin_tls_name.clone().or_else(|| self.public_name()),
            tls_roots: self.tls_roots.as_ref().map(path::absolute).transpose()?,
            plaintext: self.plaintext,
            token: Some(token.with_context(|| format!("{} has no token", file.display()))?.into()),
            ..ServerAccess::default()
        }))
    }

    /// A server shows one certificate on all its addresses, and that is seldom for `localhost`.
    fn public_name(&self) -> Option<String> {
        let admin = Endpoint { url: self.admin_url.clone()?, ..Endpoint::default() };
        let public = Url::parse(self.url.as_ref()?).ok()?;
        let name = public.host_str()?.trim_matches(['[', ']']);
        admin.is_loopback().then(|| name.to_owned())
    }
}

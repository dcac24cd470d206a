//! Reads the files of certificates.

use std::path::Path;

use anyhow::Context;
use heli_api::proto::CertificateState;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::parse_x509_certificate;
use zeroize::Zeroizing;

/// The certificates in a PEM file, of which there must be one or more.
pub(crate) fn certificates(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    certificates
        .filter(|all| !all.is_empty())
        .context("a certificate file holds no PEM certificate")
}

/// The end of a chain's first certificate, in seconds since 1970. Clients may build a path without the others.
pub(crate) fn expires_at(pem: &[u8]) -> anyhow::Result<i64> {
    let chain = certificates(pem)?;
    let (_, own) =
        parse_x509_certificate(&chain[0]).ok().context("the certificate is not X.509")?;
    Ok(own.validity().not_after.timestamp())
}

/// What a checkup says of the files of a certificate and its key.
pub fn certificate_state(cert: &Path, key: &Path) -> CertificateState {
    match check_pair(cert, key) {
        Ok(expires_at) => CertificateState { expires_at, problem: String::new() },
        Err(error) => CertificateState { expires_at: 0, problem: error.to_string() },
    }
}

/// Returns the certificate's end. An error's own words quote neither file.
fn check_pair(cert: &Path, key: &Path) -> anyhow::Result<i64> {
    let chain = heli_api::read_settings_file(cert).context("its file cannot be read")?;
    let key =
        Zeroizing::new(heli_api::read_settings_file(key).context("its key's file cannot be read")?);
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .ok()
        .context("its key's file holds no PEM private key")?;
    let pair = CertifiedKey::from_der(certificates(chain.as_bytes())?, key, &default_provider());
    pair.context("it does not fit the key in its key's file")?;
    expires_at(chain.as_bytes())
}

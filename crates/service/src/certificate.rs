//! Reads the files of certificates.

use std::path::Path;

use anyhow::Context;
use heli_api::proto::CertificateState;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::parse_x509_certificate;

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

/// What a checkup says of a certificate's file.
pub fn certificate_state(file: &Path) -> CertificateState {
    let pem = heli_api::read_settings_file(file).context("its file cannot be read");
    match pem.and_then(|pem| expires_at(pem.as_bytes())) {
        Ok(expires_at) => CertificateState { expires_at, problem: String::new() },
        Err(error) => CertificateState { expires_at: 0, problem: format!("{error:#}") },
    }
}

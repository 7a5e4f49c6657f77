//! A certificate for the services.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;
use tenon_runtime::SERVER_NAME;

/// A folder for `--tls-dir`, with a CA of its own.
pub fn certificates() -> TempDir {
    issue().expect("a certificate")
}

fn issue() -> anyhow::Result<TempDir> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let (key, dir) = (KeyPair::generate()?, TempDir::new()?);
    let leaf = CertificateParams::new([SERVER_NAME.to_owned()])?.signed_by(&key, &authority)?;
    for (name, pem) in
        [("ca.crt", authority.pem()), ("tls.crt", leaf.pem()), ("tls.key", key.serialize_pem())]
    {
        std::fs::write(dir.path().join(name), pem)?;
    }
    Ok(dir)
}

//! A private certificate authority, with one server and one client certificate.

use anyhow::Result;
use openssl::{
    asn1::Asn1Time,
    bn::BigNum,
    hash::MessageDigest,
    pkey::{PKey, Private},
    rsa::Rsa,
    x509::{
        X509, X509Name,
        extension::{BasicConstraints, SubjectAlternativeName},
    },
};

use super::network;

/// A certificate and its PKCS #8 key, in PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    /// The key as PKCS #1, which cert-manager and MySQL write.
    pub fn traditional_key(&self) -> Result<String> {
        Ok(String::from_utf8(Rsa::private_key_from_pem(self.key.as_bytes())?.private_key_to_pem()?)?)
    }
}

#[derive(Clone)]
pub struct Pki {
    /// The authority's certificate, in PEM.
    pub ca: String,
    pub server: Identity,
    pub client: Identity,
}

type Signed = (X509, PKey<Private>);

impl Pki {
    /// The server's certificate is for the IP address that test servers listen on, and for no host name.
    pub fn new() -> Result<Self> {
        Self::for_address(&network::host().to_string())
    }

    pub fn for_address(ip: &str) -> Result<Self> {
        let authority = issue(&crate::unique("authority"), ip, None)?;
        Ok(Self {
            server: to_pem(&issue("server", ip, Some(&authority))?)?,
            client: to_pem(&issue("client", ip, Some(&authority))?)?,
            ca: to_pem(&authority)?.certificate,
        })
    }
}

fn issue(common_name: &str, ip: &str, authority: Option<&Signed>) -> Result<Signed> {
    let key = PKey::from_rsa(Rsa::generate(2048)?)?;
    let mut name = X509Name::builder()?;
    name.append_entry_by_text("CN", common_name)?;
    let name = name.build();

    let mut certificate = X509::builder()?;
    certificate.set_version(2)?;
    certificate.set_serial_number(&*BigNum::from_u32(fastrand::u32(1..))?.to_asn1_integer()?)?;
    certificate.set_subject_name(&name)?;
    certificate.set_issuer_name(authority.map_or(&name, |(issuer, _)| issuer.subject_name()))?;
    certificate.set_pubkey(&key)?;
    certificate.set_not_before(&*Asn1Time::days_from_now(0)?)?;
    certificate.set_not_after(&*Asn1Time::days_from_now(30)?)?;
    let extension = match authority {
        None => BasicConstraints::new().critical().ca().build()?,
        Some(_) => SubjectAlternativeName::new().ip(ip).build(&certificate.x509v3_context(None, None))?,
    };
    certificate.append_extension(extension)?;
    certificate.sign(authority.map_or(&key, |(_, key)| key), MessageDigest::sha256())?;
    Ok((certificate.build(), key))
}

fn to_pem((certificate, key): &Signed) -> Result<Identity> {
    Ok(Identity {
        certificate: String::from_utf8(certificate.to_pem()?)?,
        key: String::from_utf8(key.private_key_to_pem_pkcs8()?)?,
    })
}

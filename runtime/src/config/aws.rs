//! An AWS access key from the manifest's Secrets, and Signature Version 4. Nothing here asks a metadata service.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningInstructions, SigningSettings, sign},
    sign::v4,
};

/// Not `Debug`, so that it can't be logged.
pub struct Signer<'a> {
    pub key_id: &'a str,
    pub secret: &'a str,
    pub session_token: Option<&'a str>,
    pub region: &'a str,
    pub service: &'a str,
}

impl Signer<'_> {
    /// The headers or parameters to add to the request. Of its own headers, only `host` is signed.
    pub fn sign(
        &self,
        (method, url, body): (&str, &str, &[u8]),
        settings: SigningSettings,
        at: SystemTime,
    ) -> anyhow::Result<SigningInstructions> {
        let token = self.session_token.map(str::to_owned);
        let identity = Credentials::new(self.key_id, self.secret, token, None, "manifest").into();
        let parameters = v4::SigningParams::builder().identity(&identity).region(self.region).name(self.service);
        let parameters = parameters.time(at).settings(settings).build()?.into();
        let request = SignableRequest::new(method, url, std::iter::empty(), SignableBody::Bytes(body))?;
        Ok(sign(request, &parameters)?.into_parts().0)
    }
}

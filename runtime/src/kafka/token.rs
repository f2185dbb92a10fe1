//! Bearer tokens for Kafka: from an OAuth server by the client-credentials grant, or signed for Amazon MSK.
#![allow(unsafe_code)]

use std::{
    ffi::CString,
    ptr,
    sync::LazyLock,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use aws_sigv4::http_request::{SignatureLocation, SigningSettings};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rdkafka::{
    ClientContext,
    admin::AdminClient,
    bindings as c,
    client::OAuthToken,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    producer::{BaseProducer, FutureProducer, Producer, ProducerContext},
    types::RDKafka,
};
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use syncline_crds::{
    Sasl, SaslMechanism,
    report::{Problem, Reason},
};
use url::{Url, form_urlencoded};

use crate::{
    config::{Config, aws::Signer},
    telemetry::Shared,
};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MSK_LIFETIME: Duration = Duration::from_secs(900);

/// Not `Debug`, so that it can't be logged.
#[derive(Clone, PartialEq)]
pub struct Issuer {
    sasl: Sasl,
    secret: String,
    session_token: Option<String>,
}

#[derive(Clone)]
struct BearerToken {
    value: String,
    issued: SystemTime,
    lifetime: Duration,
}

/// A client that can be given a token. Each kind has its own way to its handle.
pub trait Native {
    fn native(&self) -> *mut RDKafka;
}

impl<C: ConsumerContext> Native for BaseConsumer<C> {
    fn native(&self) -> *mut RDKafka {
        self.client().native_ptr()
    }
}

impl<C: ProducerContext> Native for BaseProducer<C> {
    fn native(&self) -> *mut RDKafka {
        self.client().native_ptr()
    }
}

impl<C: ClientContext> Native for FutureProducer<C> {
    fn native(&self) -> *mut RDKafka {
        self.client().native_ptr()
    }
}

impl<C: ClientContext> Native for AdminClient<C> {
    fn native(&self) -> *mut RDKafka {
        self.inner().native_ptr()
    }
}

impl Issuer {
    /// `None` unless the pipeline logs in with tokens.
    pub fn of(config: &Config) -> Result<Option<Self>, Problem> {
        let uses_tokens =
            |sasl: &&Sasl| matches!(sasl.mechanism, SaslMechanism::OAuthBearer | SaslMechanism::AwsMskIam);
        let Some(sasl) = config.pipeline.spec.kafka.sasl.as_ref().filter(uses_tokens) else { return Ok(None) };
        let read = |secret| config.password(secret).map(str::to_owned);
        let session_token = sasl.session_token.as_ref().map(read).transpose()?;
        Ok(Some(Self { sasl: sasl.clone(), secret: read(&sasl.password)?, session_token }))
    }

    /// All of a process's clients share one, for the first half of its life.
    pub fn token(&self) -> Result<OAuthToken, Problem> {
        static LAST: LazyLock<Shared<Option<(Issuer, BearerToken)>>> = LazyLock::new(Shared::default);
        let mut last = LAST.lock();
        let is_fresh = |token: &BearerToken| token.issued.elapsed().is_ok_and(|age| age < token.lifetime / 2);
        let token = match (&*last, &self.sasl.region) {
            (Some((issuer, token)), _) if issuer == self && is_fresh(token) => token.clone(),
            (_, Some(region)) => self.sign(region, SystemTime::now()).map_err(|error| failed(error.to_string()))?,
            // The blocking client must not run on a thread that may belong to a runtime.
            (_, None) => {
                std::thread::scope(|scope| scope.spawn(|| self.fetch()).join().expect("a request does not panic"))?
            }
        };
        let expires = (token.issued + token.lifetime).duration_since(UNIX_EPOCH).unwrap_or_default();
        let value = last.insert((self.clone(), token)).1.value.clone();
        Ok(OAuthToken { token: value, principal_name: self.sasl.user.clone(), lifetime_ms: expires.as_millis() as i64 })
    }

    /// A client asks for its tokens only when it is polled, and most calls wait for a login without polling.
    pub fn give_first_token(&self, client: &impl Native) -> Result<(), Problem> {
        let OAuthToken { token, principal_name, lifetime_ms } = self.token()?;
        let malformed = || failed("it is malformed or has expired".into());
        let (token, name) = CString::new(token).ok().zip(CString::new(principal_name).ok()).ok_or_else(malformed)?;
        let mut cause = [0; 256];
        let room = cause.len();
        // SAFETY: the client outlives the call, which copies the strings and writes within `cause`.
        let code = unsafe {
            let (client, token, name, cause) = (client.native(), token.as_ptr(), name.as_ptr(), cause.as_mut_ptr());
            c::rd_kafka_oauthbearer_set_token(client, token, lifetime_ms, name, ptr::null_mut(), 0, cause, room)
        };
        (code == c::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR).then_some(()).ok_or_else(malformed)
    }

    fn fetch(&self) -> Result<BearerToken, Problem> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: String,
            expires_in: Option<u32>,
        }
        let (issued, url) = (SystemTime::now(), self.sasl.token_url.as_deref().unwrap_or_default());
        let scope = self.sasl.scope.as_deref().map(|scope| ("scope", scope));
        let fields = [("grant_type", "client_credentials")].into_iter().chain(scope);
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let client =
            reqwest::blocking::Client::builder().timeout(FETCH_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let answer = client.build().and_then(|client| {
            let request = client.post(url).basic_auth(&self.sasl.user, Some(&self.secret));
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body).send()
        });
        let unreachable = |_| Problem {
            stalled: false,
            ..Problem::new(Reason::KafkaAuthentication, format!("{url} is unreachable. Check spec.kafka.sasl.tokenUrl"))
        };
        let answer = answer.map_err(unreachable)?;
        let status = answer.status();
        let refused = || Problem {
            stalled: status.is_client_error(),
            ..failed(format!("{url} answered HTTP {status} with none"))
        };
        let Grant { access_token, expires_in } =
            answer.json().ok().filter(|_| status.is_success()).ok_or_else(refused)?;
        Ok(BearerToken { value: access_token, issued, lifetime: Duration::from_secs(expires_in.unwrap_or(300).into()) })
    }

    /// The token is a presigned request to connect, which MSK checks with IAM.
    fn sign(&self, region: &str, issued: SystemTime) -> anyhow::Result<BearerToken> {
        let (key_id, secret, session_token) = (&self.sasl.user, &self.secret, self.session_token.as_deref());
        let signer = Signer { key_id, secret, session_token, region, service: "kafka-cluster" };
        let mut settings = SigningSettings::default();
        (settings.signature_location, settings.expires_in) = (SignatureLocation::QueryParams, Some(MSK_LIFETIME));
        let mut url = Url::parse(&format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect"))?;
        let instructions = signer.sign(("GET", url.as_str(), &[]), settings, issued)?;
        url.query_pairs_mut().extend_pairs(instructions.params()).append_pair("User-Agent", "syncline");
        Ok(BearerToken { value: BASE64_URL_SAFE_NO_PAD.encode(url.as_str()), issued, lifetime: MSK_LIFETIME })
    }
}

fn failed(cause: String) -> Problem {
    Problem::new(
        Reason::KafkaAuthentication,
        format!("there is no token for Kafka: {cause}. Check spec.kafka.sasl and its Secret"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signature is from botocore's `SigV4QueryAuth`, which AWS's own signer for Python uses.
    #[test]
    fn an_msk_token_is_signed_as_aws_signs_it() {
        let password = serde_json::json!({"secretKeyRef": {"name": "a", "key": "b"}});
        let sasl = serde_json::json!({"mechanism": "AWS_MSK_IAM", "user": "AKIDEXAMPLE", "password": password});
        let issuer = Issuer {
            sasl: serde_json::from_value(sasl).unwrap(),
            secret: "example".into(),
            session_token: Some("a/b".into()),
        };
        let token = issuer.sign("eu-west-1", UNIX_EPOCH + Duration::from_secs(1_738_310_400)).unwrap();
        let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token.value).unwrap()).unwrap();
        assert!(url.starts_with("https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&"), "{url}");
        assert!(
            url.contains("X-Amz-Signature=ab90525cf946bfb50a99e1cf3264f0a0ae386c4e4609cf022402707c6bab2ae5"),
            "{url}"
        );
    }
}

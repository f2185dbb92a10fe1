//! Requests with the sink's login, and what their errors mean.

use reqwest::{
    Method, RequestBuilder, StatusCode,
    header::{AUTHORIZATION, HeaderValue},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use syncline_crds::report::{Problem, Reason};

use crate::{
    config::Config,
    sink::{
        Failure,
        http::{Answer, Http},
    },
};

pub struct Client {
    pub http: Http,
    login: Login,
    pub active_shards: Option<String>,
}

enum Login {
    None,
    Password(String, Option<String>),
    ApiKey(HeaderValue),
}

/// An error as the server describes it. The `reason` of one about a document quotes that document.
#[derive(Debug, Deserialize)]
pub struct ServerError {
    pub r#type: String,
    pub reason: Option<String>,
}

impl Client {
    pub fn new(
        config: &Config,
        sink: &syncline_crds::Sink,
        spec: &syncline_crds::Elasticsearch,
    ) -> Result<Self, Problem> {
        let login = match (&spec.api_key, &spec.user) {
            (Some(key), _) => {
                let mut header = HeaderValue::try_from(format!("ApiKey {}", config.password(key)?)).map_err(|_| {
                    Problem::new(
                        Reason::InvalidSecret,
                        format!("the apiKey of sink {} is not in encoded form", sink.name),
                    )
                })?;
                header.set_sensitive(true);
                Login::ApiKey(header)
            }
            (None, Some(user)) => {
                let password = spec.password.as_ref().map(|password| config.password(password)).transpose()?;
                Login::Password(user.clone(), password.map(str::to_owned))
            }
            (None, None) => Login::None,
        };
        Ok(Self {
            http: Http::new(config, sink, "Elasticsearch", &spec.url, &spec.tls)?
                .usual_port(9200)
                .with_fallbacks(&spec.fallback_urls)?,
            login,
            active_shards: spec.wait_for_active_shards.clone(),
        })
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let request = self.http.request(method, self.http.url(path));
        match &self.login {
            Login::None => request,
            Login::Password(user, password) => request.basic_auth(user, password.as_ref()),
            Login::ApiKey(header) => request.header(AUTHORIZATION, header),
        }
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Answer, Problem> {
        let answer = self.http.send(request).await?;
        if answer.status == StatusCode::UNAUTHORIZED {
            let message = format!(
                "Elasticsearch at {} refused the login. Check the sink's user and password, or its apiKey",
                self.http.address()
            );
            return Err(Problem::new(Reason::SinkAuthentication, message));
        }
        Ok(answer)
    }

    /// For requests that hold no rows, whose errors can be quoted.
    pub async fn call(&self, method: Method, path: &[&str], body: Option<&Value>) -> Result<Value, Failure> {
        let mut request = self.request(method, path);
        if let Some(body) = body {
            request = request.json(body);
        }
        self.parse(&self.send(request).await?)
    }

    pub async fn put(&self, path: &[&str], body: Value) -> Result<(), Failure> {
        self.call(Method::PUT, path, Some(&body)).await.map(drop)
    }

    /// By index, all about those that a name stands for.
    pub async fn indices(&self, name: &str) -> Result<Map<String, Value>, Failure> {
        match self.call(Method::GET, &[name], None).await {
            Err(Failure::Missing) => Ok(Map::new()),
            found => Ok(found?.as_object().cloned().unwrap_or_default()),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self, answer: &Answer) -> Result<T, Failure> {
        let unexpected = || Failure::from(self.http.unexpected(answer.status));
        if answer.status.is_success() {
            return serde_json::from_slice(&answer.body).map_err(|_| unexpected());
        }
        let ServerError { r#type: kind, reason } = error_in(answer).ok_or_else(unexpected)?;
        let said = format!("Elasticsearch answered {kind}: {}", reason.unwrap_or_default());
        Err(match answer.status.as_u16() {
            404 if kind == "index_not_found_exception" => Failure::Missing,
            403 if kind == "security_exception" => Failure::Refused(format!("{said}. {GRANT}")),
            400 => Failure::Refused(said),
            _ => Problem::new(Reason::SinkFailing, said).into(),
        })
    }
}

pub const ALIAS_SUFFIX: &str = "-syncline";
pub const GRANT: &str = "Give the user's role `manage`, `read` and `write` on the index and on its alias";

pub fn error_in(answer: &Answer) -> Option<ServerError> {
    #[derive(Deserialize)]
    struct Failed {
        error: ServerError,
    }
    serde_json::from_slice::<Failed>(&answer.body).ok().map(|failed| failed.error)
}

/// The name through which an index is written.
pub fn alias_of(index: &str) -> String {
    format!("{index}{ALIAS_SUFFIX}")
}

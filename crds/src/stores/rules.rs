//! The rules that several stores have.

use serde_json::Value;

use crate::rules::{Check, Rules, client_certificate, has, holds, keys};

/// For the store that a manifest names by this field: its `url` and its `tls`.
pub fn over_http(field: &str) -> Rules {
    let mut rules = tls_needs_https(field);
    rules.push((format!("sinks[].{field}.url").leak(), http_url()));
    rules
}

/// One scheme for all, so that what holds for `url` holds for these, and no fallback sends a password in the clear.
pub fn fallback_urls(field: &str) -> Rules {
    fn scheme(url: &Value) -> Option<&str> {
        Some(url.as_str()?.split_once("://")?.0)
    }
    let are_alike = |store: &Value| {
        let mut fallbacks = store["fallbackUrls"].as_array().into_iter().flatten();
        fallbacks.all(|url| scheme(url) == scheme(&store["url"]))
    };
    let is_plain = |url: &Value| scheme(url).is_some_and(|scheme| is_plain_url(url, &[scheme]));
    let form = "write it like url, with no query and no credentials: those have their own fields";
    let path = |rest: &str| &*format!("sinks[].{field}{rest}").leak();
    vec![
        (path(""), holds(None, are_alike, "each of fallbackUrls must have the scheme of url")),
        (path(".fallbackUrls"), Check::Count(0, 15)),
        (path(".fallbackUrls[]"), Check::Length(1, 512)),
        (path(".fallbackUrls[]"), holds(Some("!self.contains('@')"), is_plain, form)),
    ]
}

pub fn tls_needs_https(field: &str) -> Rules {
    let cel = "self.url.startsWith('https') || !has(self.tls) || !has(self.tls.ca) && !has(self.tls.cert)";
    let is_encrypted = |store: &Value| uses(store, "https") || keys(&store["tls"]).next().is_none();
    let check = holds(Some(cel), is_encrypted, "tls has no effect on an http:// url: use https://");
    vec![(format!("sinks[].{field}").leak(), check), (format!("sinks[].{field}.tls").leak(), client_certificate())]
}

pub fn http_url() -> Check {
    let message = "write it like https://host:port, with no query and no credentials: those have their own fields";
    holds(Some("self.matches('^https?://[^@?# ]+$')"), |url| is_plain_url(url, &["http", "https"]), message)
}

pub fn password_needs_user() -> Check {
    let has_user = |store: &Value| !has(store, "password") || has(store, "user");
    holds(Some("!has(self.password) || has(self.user)"), has_user, "a password needs a user")
}

pub fn uses(store: &Value, scheme: &str) -> bool {
    store["url"].as_str().is_some_and(|url| url.starts_with(scheme))
}

pub fn is_plain_url(url: &Value, schemes: &[&str]) -> bool {
    let text = url.as_str().unwrap_or_default();
    text.split_once("://").is_some_and(|(scheme, _)| schemes.contains(&scheme))
        && !text.contains(['@', '?', '#', ' '])
        && url::Url::parse(text).is_ok_and(|url| url.has_host())
}

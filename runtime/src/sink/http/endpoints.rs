//! A store's addresses. One is in use until it fails, and then the next is, in a ring.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use syncline_crds::report::{Problem, Reason};
use url::Url;

/// Clones agree on which one is in use.
#[derive(Clone)]
pub struct Endpoints {
    urls: Arc<[Url]>,
    in_use: Arc<AtomicUsize>,
}

impl Endpoints {
    pub fn new(sink: &str, url: &str, fallbacks: &[String]) -> Result<Self, Problem> {
        let mut urls = Vec::new();
        for url in [url].into_iter().chain(fallbacks.iter().map(String::as_str)) {
            let url = Url::parse(url).ok().filter(Url::has_host).ok_or_else(|| {
                Problem::new(Reason::InvalidManifest, format!("sink {sink} needs a url like http://host:port"))
            })?;
            if !urls.contains(&url) {
                urls.push(url);
            }
        }
        Ok(Self { urls: urls.into(), in_use: Arc::default() })
    }

    pub fn current(&self) -> &Url {
        &self.urls[self.in_use.load(Ordering::Relaxed)]
    }

    /// Each once, starting with the one in use.
    pub fn in_turn(&self) -> impl Iterator<Item = &Url> {
        self.starting_at(self.in_use.load(Ordering::Relaxed))
    }

    /// Each once, starting with the one that this URL is under. There is none if it is another server's.
    pub(super) fn for_request(&self, url: &Url) -> Vec<&Url> {
        let is_under = |base: &Url| base.origin() == url.origin() && path_below(base, url).is_some();
        let matching = self.urls.iter().enumerate().filter(|(_, base)| is_under(base));
        let closest = matching.max_by_key(|(_, base)| base.path().len());
        closest.map(|(position, _)| self.starting_at(position).collect()).unwrap_or_default()
    }

    fn starting_at(&self, position: usize) -> impl Iterator<Item = &Url> {
        self.urls[position..].iter().chain(&self.urls[..position])
    }

    /// Many requests fail together, and only the first of them moves on.
    pub fn failed(&self, url: &Url) {
        let Some(position) = self.urls.iter().position(|known| known == url) else { return };
        let next = (position + 1) % self.urls.len();
        let _ = self.in_use.compare_exchange(position, next, Ordering::Relaxed, Ordering::Relaxed);
    }
}

fn path_below<'a>(base: &Url, url: &'a Url) -> Option<&'a str> {
    let rest = url.path().strip_prefix(base.path().trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// The same request at another address, which may have another path in front, as behind a proxy.
pub(super) fn moved(url: &Url, from: &Url, to: &Url) -> Url {
    let mut moved = to.clone();
    moved.set_path(&format!("{}{}", to.path().trim_end_matches('/'), path_below(from, url).unwrap_or_default()));
    moved.set_query(url.query());
    moved
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoints(urls: &[&str]) -> Endpoints {
        Endpoints::new("s", urls[0], &Vec::from_iter(urls[1..].iter().map(ToString::to_string))).unwrap()
    }

    #[test]
    fn requests_that_fail_together_move_on_once() {
        let ring = endpoints(&["http://a", "http://b", "http://a", "http://c"]);
        let hosts = || ring.in_turn().filter_map(Url::host_str).collect::<String>();
        let first = ring.current().clone();
        ring.failed(&first);
        ring.clone().failed(&first);
        assert_eq!(hosts(), "bca");
        ring.failed(ring.current());
        ring.failed(ring.current());
        assert_eq!(hosts(), "abc");
    }

    #[test]
    fn a_request_keeps_its_path_and_query_under_another_prefix() {
        let ring = endpoints(&["http://a/es", "http://a/es2/", "http://b:9"]);
        let url = Url::parse("http://a/es2/t%2Fx/_bulk?q=%20").unwrap();
        let bases = ring.for_request(&url);
        let urls: Vec<_> = bases.iter().map(|base| moved(&url, bases[0], base).to_string()).collect();
        assert_eq!(urls, ["http://a/es2", "http://b:9", "http://a/es"].map(|base| format!("{base}/t%2Fx/_bulk?q=%20")));
        assert!(ring.for_request(&Url::parse("http://b:8/x").unwrap()).is_empty());
    }
}

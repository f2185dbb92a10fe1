//! The cluster's frontends, and the Service in front of them. The first that is up is the master.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use tokio::sync::{Notify, futures::Notified};

pub struct Frontends(Vec<Frontend>);

#[derive(Default)]
struct Frontend {
    is_down: AtomicBool,
    cut: Notify,
}

/// What a port leads to.
pub enum Entrance {
    /// With the count of those who have come.
    Service(AtomicUsize),
    Frontend(usize),
}

impl Frontends {
    pub fn new(count: usize) -> Self {
        Self((0..count).map(|_| Frontend::default()).collect())
    }

    /// Where there are several, each has a loopback address of its own.
    pub fn host(index: usize) -> IpAddr {
        Ipv4Addr::new(127, 0, 0, 2 + index as u8).into()
    }

    fn running(&self) -> Vec<usize> {
        (0..self.0.len()).filter(|index| !self.0[*index].is_down.load(Relaxed)).collect()
    }

    /// The frontend that takes the next connection or request, if one is up. A Service starts with a follower.
    pub fn pick(&self, entrance: &Entrance) -> Option<usize> {
        let running = self.running();
        match entrance {
            Entrance::Frontend(index) => running.contains(index).then_some(*index),
            Entrance::Service(turn) => Some(running[(turn.fetch_add(1, Relaxed) + 1).checked_rem(running.len())?]),
        }
    }

    /// `None` if this frontend is the master itself.
    pub fn master_of(&self, index: usize) -> Option<usize> {
        self.running().first().copied().filter(|master| *master != index)
    }

    pub fn set_up(&self, index: usize, is_up: bool) {
        self.0[index].is_down.store(!is_up, Relaxed);
        if !is_up {
            self.0[index].cut.notify_waiters();
        }
    }

    pub fn cut_all(&self) {
        self.0.iter().for_each(|frontend| frontend.cut.notify_waiters());
    }

    /// Ends when the frontend's SQL connections must.
    pub fn next_cut(&self, index: usize) -> Notified<'_> {
        self.0[index].cut.notified()
    }
}

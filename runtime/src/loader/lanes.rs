//! The way into each target: its encoder and, for a routed table, whether the steward has prepared it.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use syncline_crds::report::Problem;

use super::{
    entries::{Presence, Slice, WantedSlice},
    link::Link,
};
use crate::{
    log::state::{Change, Entry},
    schema::Origin,
    sink::{Encoder, Mapper, Sink, Target, Write},
};

pub struct Lane {
    pub origin: Origin,
    /// Rows of one channel can share a request.
    pub channel: Rc<str>,
    pub encoder: Box<dyn Encoder>,
}

impl Lane {
    pub fn new(sink: &dyn Sink, target: &Target) -> Rc<Self> {
        Self {
            origin: target.epoch.origin.clone(),
            channel: sink.channel(target).into(),
            encoder: sink.encoder(target),
        }
        .into()
    }
}

/// For an epoch whose records are not written just as they are.
pub struct Mapped {
    pub mapper: Mapper,
    /// The columns to go without while the sink is strained.
    pub shed: Vec<usize>,
    target: Target,
    /// By what the name's template gave.
    lanes: RefCell<HashMap<Option<String>, Rc<Lane>>>,
}

pub enum Destination {
    Lane(Rc<Lane>),
    /// A delete for a target that is not there.
    Needless,
    /// Someone has removed the target.
    Removed,
    /// The steward has been asked for it.
    Unprepared,
    Refused(String),
}

impl Mapped {
    pub fn new(mapper: Mapper, shed: Vec<usize>, target: Target) -> Self {
        Self { mapper, shed, target, lanes: RefCell::default() }
    }

    pub fn destination(&self, link: &Link, write: &Write) -> Result<Destination, Problem> {
        if let Some(lane) = self.lanes.borrow().get(&write.place.target) {
            return Ok(Destination::Lane(lane.clone()));
        }
        let target = match write.place.target.as_ref().map(|name| self.target.routed_name(&*link.sink, name)) {
            None => self.target.clone(),
            Some(Err(_)) if write.is_delete => return Ok(Destination::Needless),
            Some(Err(cause)) => return Ok(Destination::Refused(cause)),
            Some(Ok(name)) => {
                let epoch = &self.target.epoch;
                let wanted = WantedSlice::new(link.name(), epoch, &name, !write.is_delete);
                let slice = link.state.get::<Slice>(&Slice::id_of(link.name(), &epoch.origin, &name))?;
                match slice.filter(|slice| slice.template == epoch.target).map(|slice| slice.presence) {
                    Some(Presence::Ready) => self.target.named(&name),
                    Some(Presence::Removed) => return Ok(Destination::Removed),
                    Some(Presence::Absent) if write.is_delete => return Ok(Destination::Needless),
                    _ if link.state.get(&wanted.id())?.as_ref() == Some(&wanted) => return Ok(Destination::Unprepared),
                    _ => return link.writer.write_blocking(&[Change::put(&wanted)]).map(|()| Destination::Unprepared),
                }
            }
        };
        let lane = Lane::new(&*link.sink, &target);
        self.lanes.borrow_mut().insert(write.place.target.clone(), lane.clone());
        Ok(Destination::Lane(lane))
    }
}

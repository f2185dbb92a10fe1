//! MariaDB's UUID, INET6 and INET4: text to a SELECT, and a fixed number of bytes in the binlog.

use std::net::Ipv4Addr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PackedText {
    Uuid,
    Inet6,
    Inet4,
}

impl PackedText {
    /// By the type's name, which a definition has in place of a character set's.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "uuid" => Some(Self::Uuid),
            "inet6" => Some(Self::Inet6),
            "inet4" => Some(Self::Inet4),
            _ => None,
        }
    }

    pub fn max_chars(self) -> u64 {
        match self {
            Self::Uuid => 36,
            Self::Inet6 => 39,
            Self::Inet4 => 15,
        }
    }

    /// The binlog leaves out trailing zeros.
    pub fn unpack(self, stored: &[u8]) -> String {
        let bytes: [u8; 16] = std::array::from_fn(|index| stored.get(index).copied().unwrap_or(0));
        match self {
            Self::Uuid => [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-"),
            Self::Inet6 => inet6(&bytes),
            Self::Inet4 => dotted(&bytes),
        }
    }
}

fn dotted(bytes: &[u8]) -> String {
    Ipv4Addr::new(bytes[0], bytes[1], bytes[2], bytes[3]).to_string()
}

/// Unlike the standard's form, it shortens even one zero group, and dots any address that has only its last 32 bits.
fn inet6(bytes: &[u8; 16]) -> String {
    let groups = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u16::from_be_bytes));
    let zeros_from = |start: &usize| groups[*start..].iter().take_while(|group| **group == 0).count();
    let start = (0..8).rev().max_by_key(zeros_from).unwrap_or(0);
    let join = |groups: &[u16]| Vec::from_iter(groups.iter().map(|group| format!("{group:x}"))).join(":");
    match (start, zeros_from(&start)) {
        (_, 0) => join(&groups),
        (0, 6) => format!("::{}", dotted(&bytes[12..])),
        (0, 5) if groups[5] == 0xffff => format!("::ffff:{}", dotted(&bytes[12..])),
        (_, length) => format!("{}::{}", join(&groups[..start]), join(&groups[start + length..])),
    }
}

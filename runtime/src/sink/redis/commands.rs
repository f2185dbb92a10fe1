//! The scripts that write and read rows, many to a call.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    sync::LazyLock,
    time::Duration,
};

use bytes::{Buf, BufMut};
use futures::{StreamExt, TryStreamExt, stream};
use redis::Script;
use syncline_crds::RedisValue;

use super::connection::Connection;
use crate::sink::{
    Encoder, Failure, Row, Stored, Target,
    cells::Cells,
    row::{Dates, Objects, put_piece, take_piece},
};

/// As long as Elasticsearch is made to remember a delete.
const DELETE_MEMORY: Duration = Duration::from_secs(1800);
/// A script keeps the server to itself, so each is kept to about a millisecond.
const ROWS_PER_CALL: usize = 100;
const OPEN_CALLS: usize = 512;
const SLOTS: u16 = 16384;

/// The server holds only a script's first write to `maxmemory`, and never a `DEL`. So unless the call only frees keys,
/// it starts with a write that counts as growing and changes nothing. Unlike `#!lua`, that works before 7.0 too.
static WRITE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        r#"local ttl, memory, at = tonumber(ARGV[1]), ARGV[2], 3
for i = 1, #KEYS, 2 do
  if ARGV[at + 1] ~= 'd' or redis.call('EXISTS', KEYS[i]) == 0 then redis.call('SETRANGE', KEYS[2], 0, '') break end
  at = at + 3 + tonumber(ARGV[at + 2])
end
at = 3
for i = 1, #KEYS, 2 do
  local key, grave, version, op = KEYS[i], KEYS[i + 1], ARGV[at], ARGV[at + 1]
  local first, last = at + 3, at + 2 + tonumber(ARGV[at + 2])
  local kind, stored = redis.call('TYPE', key).ok, nil
  if kind == 'string' then
    stored = string.match(redis.call('GETRANGE', key, -40, -1), '"_syncline_version":(%d+)}$')
  elseif kind == 'hash' then
    stored = redis.call('HGET', key, '_syncline_version')
  end
  if tonumber(version) > math.max(tonumber(stored) or 0, tonumber(redis.call('GET', grave)) or 0) then
    if op == 's' then redis.call('SET', key, ARGV[first]) else redis.call('DEL', key) end
    if op == 'd' then redis.call('SET', grave, version, 'EX', memory) end
    if op == 'h' then
      for from = first, last, 200 do redis.call('HSET', key, unpack(ARGV, from, math.min(from + 199, last))) end
    end
    if ttl > 0 then redis.call('PEXPIRE', key, ARGV[1]) end
  end
  at = last + 1
end"#,
    )
});

static READ: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local values = {}
for i, key in ipairs(KEYS) do
  local kind = redis.call('TYPE', key).ok
  values[i] = kind == 'string' and {redis.call('GET', key)} or kind == 'hash' and redis.call('HGETALL', key) or {}
end
return values",
    )
});

/// Writes a row as its operation, its version, its key and its arguments, the last two after their lengths.
pub enum Commands {
    Json(Objects),
    Hash(Cells),
}

impl Commands {
    pub fn new(target: &Target) -> Self {
        match target.epoch.layout.value {
            RedisValue::Json => Self::Json(Objects::new(target, Dates::default())),
            RedisValue::Hash => Self::Hash(Cells::new(target)),
        }
    }
}

impl Encoder for Commands {
    fn encode(&self, row: &Row<'_>, body: &mut Vec<u8>) -> Result<u64, String> {
        let (key, mut arguments) = (row.id.ok_or("the row has no key")?, Vec::new());
        let (op, nulled) = match (row.after, self) {
            (None, _) => (b'd', 0),
            (Some(after), Self::Json(objects)) => (b's', objects.write_row(after, row.version, &mut arguments)),
            (Some(after), Self::Hash(cells)) => {
                let field = |name: &[u8], text: &[u8]| {
                    put_piece(&mut arguments, name);
                    put_piece(&mut arguments, text);
                };
                (b'h', cells.each(after, row.version, field))
            }
        };
        body.put_u8(op);
        body.put_u64(row.version);
        [key, &arguments].into_iter().for_each(|piece| put_piece(body, piece));
        Ok(nulled)
    }
}

fn slot(key: &[u8]) -> u16 {
    let tag = || {
        let rest = &key[memchr::memchr(b'{', key)? + 1..];
        Some(&rest[..memchr::memchr(b'}', rest)?]).filter(|tag| !tag.is_empty())
    };
    crc16::State::<crc16::XMODEM>::calculate(tag().unwrap_or(key)) % SLOTS
}

/// Where a deleted row's version is kept. A tag puts it in the row's own slot, whatever braces the row's key holds.
fn grave(key: &[u8]) -> Vec<u8> {
    static TAGS: LazyLock<HashMap<u16, u32>> =
        LazyLock::new(|| (0..1 << 17).map(|tag: u32| (slot(tag.to_string().as_bytes()), tag)).collect());
    [format!("syncline:deleted:{{{}}}", TAGS[&slot(key)]).as_bytes(), key].concat()
}

/// What can share a call: in a cluster, only the keys of one slot.
fn calls<T>(items: Vec<T>, key: impl Fn(&T) -> &[u8], is_cluster: bool) -> Vec<Vec<T>> {
    let mut by_slot = BTreeMap::<_, Vec<Vec<T>>>::new();
    for item in items {
        let calls = by_slot.entry(is_cluster.then(|| slot(key(&item)))).or_default();
        match calls.last_mut().filter(|last| last.len() < ROWS_PER_CALL) {
            Some(last) => last.push(item),
            None => calls.push(vec![item]),
        }
    }
    by_slot.into_values().flatten().collect()
}

pub async fn write(connection: &Connection, mut body: &[u8], ttl: Option<Duration>) -> Result<(), Failure> {
    let mut rows = Vec::new();
    while body.has_remaining() {
        let (op, version) = (body.get_u8(), body.get_u64());
        rows.push((op, version, take_piece(&mut body), take_piece(&mut body)));
    }
    let mut invocations = Vec::new();
    for rows in calls(rows, |row| row.2, connection.is_cluster().await?) {
        let mut call = WRITE.prepare_invoke();
        call.arg(ttl.map_or(0, |ttl| ttl.as_millis() as u64)).arg(DELETE_MEMORY.as_secs());
        for (op, version, key, mut value) in rows {
            let arguments: Vec<_> = match op {
                b'h' => std::iter::from_fn(|| value.has_remaining().then(|| take_piece(&mut value))).collect(),
                _ => vec![value],
            };
            call.key(key).key(grave(key)).arg(version).arg(&[op][..]).arg(arguments.len());
            arguments.into_iter().for_each(|argument| _ = call.arg(argument));
        }
        invocations.push(call);
    }
    let calls: Vec<_> = invocations.iter().map(|call| connection.invoke::<()>(call)).collect();
    stream::iter(calls).buffer_unordered(OPEN_CALLS).try_collect().await
}

/// Removes the keys and their graves, whatever their versions.
pub async fn erase(connection: &Connection, keys: &[Vec<u8>]) -> Result<(), Failure> {
    let erase = async |keys: Vec<Vec<u8>>| {
        let graves: Vec<_> = keys.iter().map(|key| grave(key)).collect();
        connection.query::<()>(redis::cmd("DEL").arg(keys).arg(graves)).await
    };
    let calls: Vec<_> =
        calls(keys.to_vec(), |key| key, connection.is_cluster().await?).into_iter().map(erase).collect();
    stream::iter(calls).buffer_unordered(OPEN_CALLS).try_collect().await
}

/// A key that exists, with a string's value, or a hash's fields and values.
pub struct StoredForm(Vec<u8>, Vec<Vec<u8>>);

impl StoredForm {
    pub fn key(&self) -> &[u8] {
        &self.0
    }

    pub fn row(&self, target: &Target) -> Option<Stored> {
        let Self(key, parts) = self;
        let row = match &parts[..] {
            [object] => Stored::of_object(target, object),
            _ => {
                let fields: HashMap<_, _> =
                    parts.as_chunks().0.iter().map(|[name, value]| (&name[..], value)).collect();
                Stored::new(target, |name| {
                    fields.get(name.as_bytes()).map(|value| Cow::into_owned(String::from_utf8_lossy(value)))
                })
            }
        };
        row.map(|row| Stored { id: Some(key.clone()), ..row })
    }
}

pub async fn read(connection: &Connection, keys: &[Vec<u8>]) -> Result<Vec<StoredForm>, Failure> {
    let read = async |keys: Vec<Vec<u8>>| {
        let values: Vec<Vec<Vec<u8>>> = connection.invoke(&READ.key(&keys)).await?;
        let found = keys.into_iter().zip(values).filter(|(_, parts)| !parts.is_empty());
        Ok::<_, Failure>(found.map(|(key, parts)| StoredForm(key, parts)).collect::<Vec<_>>())
    };
    let calls: Vec<_> = calls(keys.to_vec(), |key| key, connection.is_cluster().await?).into_iter().map(read).collect();
    stream::iter(calls).buffer_unordered(OPEN_CALLS).try_concat().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grave_lies_in_its_rows_slot() {
        // From the cluster specification.
        assert_eq!((slot(b"123456789"), slot(b"a{123456789}b")), (0x31c3, 0x31c3));
        let keys = (0..200_000).map(|id| format!("order:{id}")).chain(["a}b", "{}{x}", "{a}{b}"].map(String::from));
        assert!(keys.into_iter().all(|key| slot(&grave(key.as_bytes())) == slot(key.as_bytes())));
    }
}

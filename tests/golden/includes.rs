//! The comparison that lets a stored entry gain members.

use serde_json::Value;

/// Whether `whole` has every member of `part`, at any depth, and with the same value unless it is one of `varying`.
pub fn includes(whole: &Value, part: &Value, varying: &[&str]) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => part.iter().all(|(name, value)| {
            whole.get(name).is_some_and(|found| varying.contains(&name.as_str()) || includes(found, value, varying))
        }),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(found, value)| includes(found, value, varying))
        }
        _ => whole == part,
    }
}

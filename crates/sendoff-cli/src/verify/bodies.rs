//! The two bodies that `verify` sends: the usual one, and one that differs in meaning.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::exit::wrong_call;

pub(super) struct Bodies {
    pub(super) usual: Bytes,
    pub(super) changed: Bytes,
}

impl Bodies {
    /// Bodies that the user gave are sent byte for byte.
    pub(super) fn new(usual: Option<String>, changed: Option<String>) -> anyhow::Result<Self> {
        let parse = |flag, text: &str| {
            serde_json::from_str::<Value>(text)
                .map_err(|error| wrong_call(format!("{flag} is not JSON: {error}")))
        };
        let usual = usual.unwrap_or_else(|| json!({ "text": "sendoff verify" }).to_string());
        let value = parse("--json", &usual)?;
        let changed = changed.unwrap_or_else(|| change(value.clone()).to_string());
        if parse("--other-json", &changed)? == value {
            return Err(wrong_call("--other-json must differ from --json"));
        }
        Ok(Self { usual: usual.into(), changed: changed.into() })
    }
}

/// Changes a value that is already there, since a backend may fingerprint only the fields that it
/// knows, and picks the one whose change is least likely to make the body invalid.
fn change(mut body: Value) -> Value {
    match leaves(&mut body).into_iter().max_by_key(|leaf| freedom(leaf)) {
        Some(Value::String(text)) => text.push('2'),
        Some(Value::Bool(flag)) => *flag = !*flag,
        Some(leaf @ Value::Number(_)) => {
            let next = leaf.as_i64().and_then(|number| number.checked_add(1));
            *leaf = next.unwrap_or(if leaf.as_f64() == Some(1.0) { 2 } else { 1 }).into();
        }
        Some(Value::Object(empty)) => drop(empty.insert("sendoff_verify".into(), 2.into())),
        Some(Value::Array(empty)) => empty.push(2.into()),
        Some(null) => *null = 2.into(),
        None => {}
    }
    body
}

/// Prose first, then numbers, then words that may be ids or the names of choices.
fn freedom(leaf: &Value) -> (u8, usize) {
    match leaf {
        Value::String(text) if text.contains(' ') => (4, text.len()),
        Value::Number(_) => (3, 0),
        Value::String(text) => (2, text.len()),
        Value::Bool(_) => (1, 0),
        _ => (0, 0),
    }
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    if value.as_object().is_some_and(|map| map.is_empty()) || *value == json!([]) {
        return vec![value];
    }
    match value {
        Value::Object(map) => map.values_mut().flat_map(leaves).collect(),
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_freest_value_is_the_one_that_changes() {
        for (body, changed) in [
            (json!({"n": 5, "a": [{"t": "x y"}]}), json!({"n": 5, "a": [{"t": "x y2"}]})),
            (json!({"amount": 5, "currency": "eur"}), json!({"amount": 6, "currency": "eur"})),
            (json!({"done": true, "tag": null}), json!({"done": false, "tag": null})),
            (json!({}), json!({"sendoff_verify": 2})),
        ] {
            assert_eq!(change(body), changed);
        }
    }

    #[test]
    fn any_json_can_be_changed() {
        for text in ["null", "[]", "[[]]", "1.0", "0.5", "\"\"", "9223372036854775807", "1e300"] {
            let bodies = Bodies::new(Some(text.into()), None).unwrap();
            assert_eq!(bodies.usual, text);
            assert_ne!(bodies.changed, text);
        }
    }
}

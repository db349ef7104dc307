//! What a key may contain, and how it is written in `Idempotency-Key`.

/// The most characters in a key.
pub const MAX_LEN: usize = 255;

/// Whether `key` fits a quoted structured-field string: 1 to 255 printable ASCII characters.
pub fn is_valid(key: &str) -> bool {
    (1..=MAX_LEN).contains(&key.len()) && key.bytes().all(|byte| (0x20..=0x7e).contains(&byte))
}

/// Whether `key` may also be sent without quotes: no space, quote or comma.
pub fn is_bare(key: &str) -> bool {
    is_valid(key) && !key.contains([' ', '"', ','])
}

/// A valid key as a structured-field string.
pub fn quote(key: &str) -> String {
    format!("\"{}\"", key.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Whether a reply's `Idempotency-Key` value names `key`, in either form.
pub fn echoes(value: &str, key: &str) -> bool {
    let value = value.trim();
    value == key || value == quote(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_are_escaped() {
        assert_eq!(quote(r#"a"b\c"#), r#""a\"b\\c""#);
    }

    #[test]
    fn keys_are_printable_ascii_of_bounded_length() {
        assert!(is_valid("a b") && !is_bare("a b") && is_bare(&"k".repeat(255)));
        for bad in ["", "é", "a\n", &"k".repeat(256)] {
            assert!(!is_valid(bad), "{bad:?}");
        }
    }
}

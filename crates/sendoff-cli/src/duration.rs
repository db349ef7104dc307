//! Durations as flags and files spell them: `250ms`, `30s`, `24h`, `30d`.

use std::time::Duration;

/// A century: more than anyone means, and still safe to add to a point in time.
const LONGEST: Duration = Duration::from_secs(36_525 * 24 * 60 * 60);

/// Reads a duration. Fits clap's `value_parser`.
pub(crate) fn parse(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration > LONGEST => Err("a duration can be at most 100 years".into()),
        Ok(duration) => Ok(duration),
        Err(error) => Err(format!("{error}; durations read like 250ms, 30s, 24h or 30d")),
    }
}

/// Like [`parse`], for a flag where zero makes no sense.
pub(crate) fn positive(text: &str) -> Result<Duration, String> {
    let duration = parse(text)?;
    if duration.is_zero() { Err("it must be longer than zero".into()) } else { Ok(duration) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_documented_spellings_are_read() {
        for (text, ms) in [("250ms", 250), ("30s", 30_000), ("24h", 86_400_000), ("0s", 0)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(ms)));
        }
        assert_eq!(parse("30d"), parse("720h"));
    }

    #[test]
    fn a_bad_duration_is_refused_with_its_cause() {
        for (text, cause) in
            [("30", "unit"), ("-1s", "number"), ("", "empty"), ("101y", "at most"), ("0s", "zero")]
        {
            let error = positive(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}

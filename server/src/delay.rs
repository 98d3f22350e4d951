//! Reads and describes the delays of timers and schedules, for the config and the API alike.

use std::time::Duration;

use ensue_model::format::counted;

/// What to say of a delay whose unit is a bare `M`. It repeats no part of the delay, since the config's errors must not.
pub(crate) const AMBIGUOUS_UNIT: &str =
    "a bare `M` is ambiguous; write `m` for minutes or `months` for months, like 30m or 30months";

#[derive(Debug)]
pub(crate) enum DelayError {
    AmbiguousUnit,
    Unreadable(humantime::DurationError),
}

/// Reads a delay such as `2h 30m`. humantime takes a bare `M` for months, and that is refused here, because a timer
/// that was meant for 30 minutes would silently wait for years.
pub(crate) fn parse(text: &str) -> Result<Duration, DelayError> {
    let delay = humantime::parse_duration(text).map_err(DelayError::Unreadable)?;
    // No other unit has a capital letter, so in a delay that can be read, an `M` is always that unit.
    if text.contains('M') { Err(DelayError::AmbiguousUnit) } else { Ok(delay) }
}

/// Spells out a delay, like `1 hour 30 minutes`. The largest unit is the day, since months and years vary in length.
pub(crate) fn in_words(delay: Duration) -> String {
    const UNITS: [(u64, &str); 5] =
        [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute"), (1000, "second"), (1, "millisecond")];
    let (mut millis, mut parts) = (u64::try_from(delay.as_millis()).unwrap_or(u64::MAX), Vec::new());
    for (size, unit) in UNITS {
        if millis >= size {
            parts.push(counted(millis / size, unit));
        }
        millis %= size;
    }
    if parts.is_empty() { "less than a millisecond".to_owned() } else { parts.join(" ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_capital_m_is_refused_wherever_it_stands() {
        for text in ["30M", "30 M", "1h30M", "1M 2d"] {
            assert!(matches!(parse(text), Err(DelayError::AmbiguousUnit)), "{text}");
        }
    }

    #[test]
    fn a_delay_is_spelt_out_without_rounding() {
        for (text, words) in [
            ("30m", "30 minutes"),
            ("90min", "1 hour 30 minutes"),
            ("30months", "913 days 4 hours 48 minutes"),
            ("1500ms", "1 second 500 milliseconds"),
            ("5us", "less than a millisecond"),
        ] {
            assert_eq!(in_words(parse(text).unwrap()), words);
        }
    }
}

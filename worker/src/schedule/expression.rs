//! Parses a cron expression, and says in plain words what is wrong with one.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule},
};

use crate::names::find_zone;

const NICKNAMES: [&str; 7] =
    ["@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"];

/// Each field's name, the values that it takes, and how many of them there are.
const FIELDS: [(&str, &str, u32); 6] = [
    ("second", "0 to 59", 60),
    ("minute", "0 to 59", 60),
    ("hour", "0 to 23", 24),
    ("day of the month", "1 to 31", 31),
    ("month", "1 to 12, or JAN to DEC", 12),
    ("day of the week", "0 to 7, or SUN to SAT", 7),
];

/// Parses an expression whose fields are separated by single spaces.
pub(super) fn parse(text: &str) -> Result<Cron, String> {
    let given = Vec::from_iter(text.split(' '));
    if text.starts_with('@') {
        if !NICKNAMES.contains(&&*text.to_ascii_lowercase()) {
            return Err(format!("give five fields, as in `*/5 * * * *`, or one of {}", NICKNAMES.join(", ")));
        }
    } else if given.iter().any(|field| field.contains("TZ=") || find_zone(field).is_ok()) {
        return Err("give the time zone by itself, as `zone`".to_owned());
    } else if (5..=6).contains(&given.len()) {
        (FIELDS.len() - given.len()..).zip(given).try_for_each(|(place, field)| check_field(place, field))?;
    } else {
        return Err(
            "give five fields, for the minute, hour, day of the month, month and day of the week, as in `0 3 * * *`".to_owned(),
        );
    }
    parser().parse(text).map_err(|error| error.to_string())
}

/// As in Vixie cron, a list of hours such as `2,14` names times of day, which a change of the clocks neither repeats
/// nor drops.
fn parser() -> CronParser {
    CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build()
}

/// Parses one field among wildcards, since the parser's own errors name no field.
fn check_field(place: usize, field: &str) -> Result<(), String> {
    let (name, values, count) = FIELDS[place];
    let mut alone = ["*"; FIELDS.len()];
    alone[place] = field;
    if parser().parse(&alone.join(" ")).is_err() {
        let range = if field.contains('-') { "; a range goes from low to high" } else { "" };
        return Err(format!("its {name} is `{field}`, and must be within {values}{range}"));
    }
    // Cron would take `*/90` for the first minute of every hour, which nobody who writes it means.
    let mut steps = field.split(',').filter_map(|part| part.split_once('/')?.1.parse::<u32>().ok());
    match steps.find(|step| *step > count) {
        Some(step) => Err(format!("its {name} has a step of {step}, but a step counts only within {values}")),
        None => Ok(()),
    }
}

//! Previews a projection whose definition comes as text, from the dashboard's scratch editor or the API.

use ensue::{Error, Operator, Projection, model::ReducerPreview};

use super::{Places, TextMistake, all_keys, file::File, projections, section::Section};

/// Any viewer can send a definition, and each of its rules is tried on every event of the sample.
const MAX_TEXT_BYTES: usize = 32 << 10;

/// Folds up to `events` stored events after a position, under the one `[projections.NAME]` that the text holds. Returns
/// that name with the preview. It reads no environment variable and no file.
pub(crate) async fn preview_text(
    operator: &Operator,
    text: &str,
    after: i64,
    events: u64,
) -> ensue::Result<Result<(String, ReducerPreview), TextMistake>> {
    let (name, projection, places) = match read(text) {
        Ok(parts) => parts,
        Err(mistake) => return Ok(Err(mistake)),
    };
    match operator.preview_projection(projection).after(after).events(events).await {
        Ok(preview) => Ok(Ok((name, preview))),
        Err(Error::Wiring(error)) => Ok(Err(places.mistake(&error).unwrap_or_else(|| in_whole_text(error)))),
        Err(other) => Err(other),
    }
}

fn read(text: &str) -> Result<(String, Projection, Places), TextMistake> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(in_whole_text(format!("the text is over {} KiB; shorten it", MAX_TEXT_BYTES >> 10)));
    }
    let (file, group) = (File { name: String::new(), text: text.to_owned() }, projections::GROUP.name);
    let table = file.parse(&all_keys())?;
    let top = Section::top(&file, &table);
    if let Some((other, _)) = top.in_file_order().into_iter().find(|(key, _)| *key != group) {
        let cause = "a preview takes one [projections.NAME] with its rules, and nothing else; remove this";
        return Err(top.mistake(other, cause));
    }
    let mut entries = top.entries(&projections::GROUP)?;
    entries.sort_by_key(|(_, section)| section.place().offset);
    match &entries[..] {
        [] => Err(in_whole_text("there is no projection; begin with a heading like [projections.my-name]")),
        [(name, section)] => {
            let mut places = Places::new(&file);
            let projection = projections::projection(name, section, &mut places)?;
            Ok(((*name).to_owned(), projection, places))
        }
        [_, (_, second), ..] => {
            Err(second.own_mistake("a preview takes only one projection; remove this one"))
        }
    }
}

fn in_whole_text(cause: impl ToString) -> TextMistake {
    TextMistake { line: 1, column: None, cause: cause.to_string() }
}

//! The changes to fields that a projection's rule or an upcast declares, from their text to their compiled form.

use std::collections::BTreeMap;

use crate::{
    error::Mistake,
    expression::{Expression, FieldChange, FieldPath, SyntaxError, Variables},
    filter::Filter,
};

/// A kind of change. Changes are made in this order, and those of one kind in the order of their fields' names. So the
/// order in which they were written never matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ChangeKind {
    Rename,
    Set,
    Add,
    Min,
    Max,
    Remove,
}

/// Changes as text. Each has its kind, its field, and its expression or new name.
#[derive(Debug, Clone, Default)]
pub(crate) struct DeclaredChanges(Vec<(ChangeKind, String, String)>);

impl ChangeKind {
    fn setting(self) -> &'static str {
        match self {
            Self::Rename => "rename",
            Self::Set => "set",
            Self::Add => "add",
            Self::Min => "min",
            Self::Max => "max",
            Self::Remove => "remove",
        }
    }
}

impl DeclaredChanges {
    pub(crate) fn push(&mut self, kind: ChangeKind, field: impl Into<String>, value: impl Into<String>) {
        self.0.push((kind, field.into(), value.into()));
    }

    /// Gathers the changes of a stored definition.
    pub(crate) fn of(pairs: &[(ChangeKind, &BTreeMap<String, String>)], removed: &[String]) -> Self {
        let mut changes = Self::default();
        for (kind, pairs) in pairs {
            pairs.iter().for_each(|(field, value)| changes.push(*kind, field, value));
        }
        removed.iter().for_each(|field| changes.push(ChangeKind::Remove, field, ""));
        changes
    }

    pub(crate) fn pairs(&self, kind: ChangeKind) -> BTreeMap<String, String> {
        let own = self.0.iter().filter(|change| change.0 == kind);
        own.map(|(_, field, value)| (field.clone(), value.clone())).collect()
    }

    pub(crate) fn removed(&self) -> Vec<String> {
        self.pairs(ChangeKind::Remove).into_keys().collect()
    }

    /// Returns the compiled changes in the order in which they are made, and the same changes in their standard
    /// spelling.
    pub(crate) fn compile(&self, variables: Variables) -> Result<(Vec<FieldChange>, Self), Mistake> {
        let (mut compiled, mut removals) = (BTreeMap::new(), 0);
        for (kind, field, value) in &self.0 {
            removals += usize::from(*kind == ChangeKind::Remove);
            let place = if *kind == ChangeKind::Remove { removals.to_string() } else { field.clone() };
            let mistake = |cause: String| Mistake::new(kind.setting(), cause).at(&place);
            let path = FieldPath::parse(field, variables)
                .map_err(|error| mistake(format!("the name of the field is not valid: {error}")))?;
            let spelled = path.to_string();
            let change = compile_one(*kind, path, value, variables)
                .map_err(|error| syntax_mistake(kind.setting(), &error).at(&place))?;
            if compiled.insert((*kind, spelled.clone()), change).is_some() {
                return Err(mistake(format!("`{spelled}` is given twice; keep one")));
            }
        }
        let renames = || compiled.iter().filter(|((kind, _), _)| *kind == ChangeKind::Rename);
        if let Some((_, (_, name))) =
            renames().find(|(_, (_, new))| renames().any(|((_, old), _)| old == new))
        {
            let cause = format!("`{name}` is both an old and a new name; rename it in an earlier step");
            return Err(Mistake::new("rename", cause));
        }
        let spelled =
            compiled.iter().map(|((kind, field), (_, value))| (*kind, field.clone(), value.clone()));
        let spelled = Self(spelled.collect());
        Ok((compiled.into_values().map(|(change, _)| change).collect(), spelled))
    }
}

/// Returns a change, with the standard spelling of its expression or new name.
fn compile_one(
    kind: ChangeKind,
    path: FieldPath,
    value: &str,
    variables: Variables,
) -> Result<(FieldChange, String), SyntaxError> {
    let change = match kind {
        ChangeKind::Remove => return Ok((FieldChange::Remove(path), String::new())),
        ChangeKind::Rename => {
            let new = FieldPath::parse(value, variables)?;
            let spelled = new.to_string();
            return Ok((FieldChange::Rename(path, new), spelled));
        }
        ChangeKind::Set => FieldChange::Set,
        ChangeKind::Add => FieldChange::Add,
        ChangeKind::Min => FieldChange::Min,
        ChangeKind::Max => FieldChange::Max,
    };
    let expression = Expression::parse(value, variables)?;
    let spelled = expression.to_string();
    Ok((change(path, expression), spelled))
}

/// Compiles the setting `when`, if it is given.
pub(crate) fn condition(source: Option<&str>, variables: Variables) -> Result<Option<Expression>, Mistake> {
    let parsed = source.map(|source| Expression::parse(source, variables));
    parsed.transpose().map_err(|error| syntax_mistake("when", &error))
}

/// Checks the setting `events` of a rule or an upcast, and returns it in its standard order.
pub(crate) fn event_types(events: &Filter) -> Result<Filter, Mistake> {
    events.require_events("list them in `events`, or give [\"*\"] for all")?;
    events.check().map_err(|cause| Mistake::new("events", cause))?;
    let mut sorted = events.clone();
    sorted.0.sort_unstable();
    Ok(sorted)
}

pub(crate) fn syntax_mistake(setting: &'static str, error: &SyntaxError) -> Mistake {
    Mistake::new(setting, error.to_string()).at_character(error.offset + 1)
}

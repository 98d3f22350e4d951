//! An erasure that has been previewed, and the action that starts it.

use std::collections::{BTreeMap, BTreeSet};

use ensue_model::{
    AuditAction, Erasure, ErasureOrder, ErasurePlace, ErasurePreview, ErasureStep, Kind, Preview, record,
};
use futures_util::TryStreamExt;

use super::{ListErasers, discovery, preview};
use crate::{
    Error, Operator, Result,
    erasing::{
        CompiledOrder, ErasureScope, Findings, Places,
        rows::{self, ErasureProgress, Plan},
    },
    log::pruning,
    names::nearest,
    runtime::{
        Engine,
        operator::{confirmation::counted, find},
        registry::observers,
    },
    upcast::UpcastChain,
};

/// The search stops collecting fields' paths, for a hint at a mistyped one, once it has so many.
const ENOUGH_PATHS: usize = 1000;

/// An erasure that has been previewed, and that has changed nothing yet. [`Operator::plan_erasure`] makes one.
#[must_use = "nothing is erased until this is started"]
pub struct ErasurePlan {
    operator: Operator,
    scope: ErasureScope,
    searched: BTreeMap<String, i64>,
    /// How far each sequence had been pruned before the preview.
    pruned: BTreeMap<String, i64>,
    findings: Findings,
    preview: ErasurePreview,
}

impl ErasurePlan {
    pub(crate) async fn new(operator: &Operator, erasers: ListErasers, order: ErasureOrder) -> Result<Self> {
        let engine = &operator.engine;
        let order = CompiledOrder::new(order, deployed_upcasts(engine).await?, engine.store.encoding())?;
        for reducer in &order.given.delete_models {
            find(&mut engine.store.connect().await?, reducer, Some(Kind::Reducer)).await?;
        }
        let (mut searched, mut pruned) = (discovery::settled_heads(engine).await?, BTreeMap::new());
        let (selection, mut undecided, mut paths) = (order.selection.clone(), 0, BTreeSet::new());
        let mut scope = ErasureScope::new(engine.clone(), erasers(), order);
        for (sequence, head) in &searched {
            pruned.insert(
                sequence.clone(),
                pruning::pruned_to(&mut engine.store.connect().await?, sequence).await?,
            );
            if selection.covers(sequence) {
                let mut search = selection.search(engine, (sequence, *head)).await?;
                while let Some(found) = search.try_next().await? {
                    undecided += found.undecided;
                    if let Some(event) = found.events.last().filter(|_| paths.len() < ENOUGH_PATHS) {
                        paths.extend(selection.paths_in(event));
                    }
                    scope.choose(&Vec::from_iter(
                        found.events.iter().map(|event| (event, ErasurePlace::Events)),
                    ))?;
                }
            }
        }
        discovery::discover(&mut scope, &mut searched).await?;
        let (preview, findings) = preview::make(&mut scope, undecided).await?;
        check_fields(&scope, &paths)?;
        if preview.places.is_empty() && preview.obstacles.is_empty() {
            let is_pruned =
                pruned.iter().any(|(sequence, position)| *position > 0 && selection.covers(sequence));
            return Err(match nothing_to_erase(&scope, &searched, undecided) {
                Error::NotFound(cause) if is_pruned => Error::NotFound(format!(
                    "{cause}. Old events have been pruned, and a model may still have their data"
                )),
                other => other,
            });
        }
        Ok(Self { operator: operator.clone(), scope, searched, pruned, findings, preview })
    }

    /// What the erasure would do.
    pub fn preview(&self) -> &ErasurePreview {
        &self.preview
    }

    /// Starts the erasure, which cannot be undone or cancelled. Any worker then carries it out, and so does
    /// [`Operator::finish_erasure`].
    ///
    /// `confirmation` is the [code](ErasurePreview::confirmation) of the preview that the operator has seen. It may be that
    /// of an earlier plan, if the order, the chosen events and the kinds of risk are the same. Without `consent`, an
    /// erasure that has a risk fails with [`Error::ConsentNeeded`].
    pub async fn start(self, confirmation: &str, consent: bool) -> Result<Erasure> {
        let Self { operator, mut scope, searched, pruned, findings, preview } = self;
        match &preview.confirmation {
            None => {
                return Err(Error::Refused(format!("nothing was erased. {}", preview.obstacles.join(" "))));
            }
            Some(own) if own != confirmation.trim() => return Err(outdated()),
            Some(_) => {}
        }
        let (events, consequences) = (preview.count(ErasurePlace::Events), preview.consequences);
        operator.consent(consent).check(record!(Preview { consequences, ..Preview::default().into() }))?;

        let mut action = operator.begin().await?;
        for (sequence, position) in
            pruned.iter().filter(|(sequence, _)| scope.chosen.iter().any(|one| one.sequence == **sequence))
        {
            if pruning::pruned_to(&mut action.conn, sequence).await? != *position {
                return Err(outdated());
            }
        }
        // A name in brackets is a key of the data's own, and so may be personal.
        let public_name = |name: &str| {
            name.split_once(['\'', '"']).map_or(name.to_owned(), |(start, _)| format!("{start}…]"))
        };
        let progress = ErasureProgress {
            step: ErasureStep::Events,
            fields: scope.order.fields.iter().map(|field| public_name(&field.name)).collect(),
            places: Places::default(),
            previewed: Places(preview.places),
            out_of_reach: preview.out_of_reach,
            round: 0,
            searched,
            rejected_erased_at: None,
            by_track: BTreeMap::new(),
            is_vacuumed: false,
        };
        let unchanged_keys = findings.keys.into_iter().map(|(name, keys)| {
            (
                name,
                keys.iter()
                    .filter(|(_, effect)| !effect.changes_a_state)
                    .map(|(key, _)| key.to_string())
                    .collect(),
            )
        });
        let plan = Plan {
            order: scope.order.given.clone(),
            upcasts: operator.engine.program.upcasts.current().definitions(),
            cutoff: scope.cutoff,
            deletions: findings.deletions,
            unchanged_keys: unchanged_keys.collect(),
            salt: uuid::Uuid::now_v7().to_string(),
        };
        let id = rows::create(&mut action.conn, &operator.who, &plan, &progress).await?;
        scope.save(&mut action.conn, id).await?;
        let started = rows::latest(&mut action.conn, id, 1).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
        let what =
            format!("started erasure {id}, of {} of {}", extent(&progress.fields), counted(events, "event"));
        action.commit_about(AuditAction::ErasureStarted, None, &what).await.map(|()| started)
    }
}

/// Returns the program's upcasts, after checking that they include all that are deployed. Without one of those, a
/// selection would silently miss the events in an old shape.
pub(super) async fn deployed_upcasts(engine: &Engine) -> Result<UpcastChain> {
    let upcasts = engine.program.upcasts.current();
    let own = upcasts.definitions();
    for declared in
        observers::all(&mut engine.store.connect().await?).await?.into_iter().map(|one| one.declared)
    {
        if declared
            .versions
            .iter()
            .flat_map(|version| &version.definition.upcasts)
            .any(|step| !own.contains(step))
        {
            return Err(Error::Refused(format!(
                "`{}` is deployed with an upcast that this program lacks, so old events could be missed; use the \
                 program or the config that has it",
                declared.name
            )));
        }
    }
    Ok(upcasts.clone())
}

/// Makes the error for a selection that chooses no event.
pub(super) fn no_match(sequence: Option<&str>, known: &BTreeMap<String, i64>, undecided: u64) -> Error {
    Error::NotFound(match sequence.filter(|name| !known.contains_key(*name)) {
        Some(name) => {
            let hint = nearest(name, known.keys().map(String::as_str))
                .map(|other| format!("; did you mean `{other}`?"));
            format!("the sequence `{name}` has no events{}", hint.unwrap_or_default())
        }
        None if undecided > 0 => format!(
            "no event matches, and the condition fails on {}, as it does where a field is missing or the result is neither true nor false",
            counted(undecided, "event")
        ),
        None => "no event matches".to_owned(),
    })
}

fn nothing_to_erase(scope: &ErasureScope, known: &BTreeMap<String, i64>, undecided: u64) -> Error {
    match scope.chosen.iter().count() {
        0 => no_match(scope.order.given.selection.sequence.as_deref(), known, undecided),
        _ => Error::NotFound("nothing is left to erase in the events that match".to_owned()),
    }
}

fn check_fields(scope: &ErasureScope, paths: &BTreeSet<String>) -> Result<()> {
    let mut lacking = scope.order.fields.iter().filter(|field| !scope.found_fields.contains(&field.name));
    // With no event left, the erasure is only of models whose events have been pruned.
    let Some(field) = lacking.next().filter(|_| scope.chosen.iter().next().is_some()) else { return Ok(()) };
    let hint = match field.name.strip_prefix("data.") {
        Some(rest) => format!("; a field is named without `data.`, as `{rest}`"),
        None => nearest(&field.name, paths.iter().map(String::as_str))
            .map(|other| format!("; did you mean `{other}`?"))
            .unwrap_or_default(),
    };
    Err(Error::NotFound(format!("no chosen event has the field `{}` in today's shape{hint}", field.name)))
}

fn outdated() -> Error {
    Error::Refused(
        "nothing was erased, since the erasure differs from the preview that was confirmed; preview it again"
            .to_owned(),
    )
}

fn extent(fields: &[String]) -> String {
    if fields.is_empty() { "all the data".to_owned() } else { counted(fields.len() as u64, "field") }
}

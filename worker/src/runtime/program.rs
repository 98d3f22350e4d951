//! The code that one process has.

use std::{any::Any, collections::HashMap, sync::Arc};

use ensue_model::Kind;
use parking_lot::Mutex;

use super::{Feature, Observer, Retention, Work, tracks::Track};
use crate::upcast::ProgramUpcasts;

const HAS_EVERY_FEATURE: &str = "the builder gives a program every feature";

/// An observer's name, one of its versions, and the fingerprint of a definition.
type DefinedVersion = (String, u32, i64);

pub(crate) struct ProgramCode {
    /// One feature for each kind, even if the program has nothing of that kind, because an operator also acts on the
    /// names that only other programs have.
    features: Vec<Box<dyn Feature>>,
    /// Every version of everything that runs on the observer loop, in the order in which they were added.
    pub(crate) observers: Vec<Arc<Observer>>,
    pub(crate) retentions: Vec<Retention>,
    pub(crate) upcasts: ProgramUpcasts,
    /// The code for the generations whose definitions are not the program's own, as far as it has been asked for.
    restored: Mutex<HashMap<DefinedVersion, Option<Arc<Observer>>>>,
}

impl ProgramCode {
    pub(crate) fn new(features: Vec<Box<dyn Feature>>) -> Self {
        Self {
            features,
            observers: Vec::new(),
            retentions: Vec::new(),
            upcasts: ProgramUpcasts::default(),
            restored: Mutex::default(),
        }
    }

    pub(crate) fn features(&self) -> impl Iterator<Item = &dyn Feature> {
        self.features.iter().map(|feature| &**feature)
    }

    pub(crate) fn feature_of(&self, kind: Kind) -> &dyn Feature {
        self.features.iter().find(|feature| feature.kind() == kind).expect(HAS_EVERY_FEATURE).as_ref()
    }

    /// Finds a feature by its type, which is how the feature's code gets at what the program has added to it.
    pub(crate) fn feature<F: Feature>(&self) -> &F {
        self.features().find_map(|feature| (feature as &dyn Any).downcast_ref()).expect(HAS_EVERY_FEATURE)
    }

    pub(crate) fn feature_mut<F: Feature>(&mut self) -> &mut F {
        let mut features = self.features.iter_mut();
        features.find_map(|feature| (&mut **feature as &mut dyn Any).downcast_mut()).expect(HAS_EVERY_FEATURE)
    }

    pub(crate) fn add_observer(&mut self, observer: Observer) {
        self.observers.push(Arc::new(observer));
    }

    /// Gives each observer the upcasts that reach it. It is called once all of both have been added.
    pub(crate) fn apply_upcasts(&mut self) {
        for observer in &mut self.observers {
            *observer = Arc::new(Observer::clone(observer).with_upcasts(self.upcasts.current()));
        }
    }

    /// Returns each observer whose work has this type, with that work, in the order in which they were added.
    pub(crate) fn with_work<W: Work>(&self) -> impl Iterator<Item = (&Observer, &W)> + Clone {
        self.observers.iter().filter_map(|observer| Some((&**observer, observer.work_as()?)))
    }

    pub(crate) fn observer(&self, name: &str, version: u32) -> Option<&Arc<Observer>> {
        self.observers.iter().find(|observer| observer.name == name && observer.version == version)
    }

    /// Returns the code for a track. A generation is run under the definition that it was built with, whatever the
    /// program's own is now. Code that has the track's version under other keys does not count, since it would store
    /// what it builds under a second set of keys.
    pub(crate) fn code_for(&self, track: &Track) -> Option<Arc<Observer>> {
        let feature = self.feature_of(self.observers.iter().find(|one| one.name == track.observer)?.kind);
        let code = match self.observer(&track.observer, track.version) {
            _ if !track.is_definition_known => None,
            Some(own) if !feature.has_generations() || own.definition == track.definition => {
                Some(own.clone())
            }
            _ => {
                let (mut restored, key) =
                    (self.restored.lock(), (track.observer.clone(), track.version, track.fingerprint));
                restored.entry(key).or_insert_with(|| feature.restore(self, track).map(Arc::new)).clone()
            }
        };
        code.filter(|code| code.policy.by_stream == track.by_stream)
    }
}

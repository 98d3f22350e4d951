//! The code that one process has.

use std::{any::Any, sync::Arc};

use ensue_model::Kind;

use super::{Feature, Observer, Retention, tracks::Track};

const HAS_EVERY_FEATURE: &str = "the builder gives a program every feature";

pub(crate) struct ProgramCode {
    /// One feature for each kind, even if the program has nothing of that kind, because an operator also acts on the
    /// names that only other programs have.
    features: Vec<Box<dyn Feature>>,
    /// Every version of everything that runs on the observer loop, in the order in which they were added.
    pub(crate) observers: Vec<Arc<Observer>>,
    pub(crate) retentions: Vec<Retention>,
}

impl ProgramCode {
    pub(crate) fn new(features: Vec<Box<dyn Feature>>) -> Self {
        Self { features, observers: Vec::new(), retentions: Vec::new() }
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

    pub(crate) fn add_observer(&mut self, observer: Observer) -> Arc<Observer> {
        let observer = Arc::new(observer);
        self.observers.push(observer.clone());
        observer
    }

    pub(crate) fn observer(&self, name: &str, version: u32) -> Option<&Arc<Observer>> {
        self.observers.iter().find(|observer| observer.name == name && observer.version == version)
    }

    /// Returns the code for a track. Code that has the track's version under other keys does not count, since it would
    /// store what it builds under a second set of keys.
    pub(crate) fn code_for(&self, track: &Track) -> Option<&Arc<Observer>> {
        self.observer(&track.observer, track.version).filter(|code| code.policy.by_stream == track.by_stream)
    }
}

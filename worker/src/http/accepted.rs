//! The statuses that a destination counts as success, besides 2xx.

use reqwest::{Method, StatusCode};

use super::{METHODS_IN_WORDS, known_method};
use crate::{error::Mistake, route::Route};

/// Each status, with the one method that it is for, if it is not for all.
pub(super) struct AcceptedStatuses(Vec<(Option<Method>, u16)>);

impl AcceptedStatuses {
    pub(super) fn of(route: &Route) -> Result<Self, Mistake> {
        let check = |(method, status): &(Option<String>, u16)| {
            if !(200..600).contains(status) {
                return Err(format!("a status to accept must be 200 to 599, not {status}"));
            }
            if *status == 401 && route.has_oauth2 {
                return Err("with `oauth2` a 401 means that the token has expired, so it cannot be accepted"
                    .to_owned());
            }
            let known =
                |name| known_method(name).ok_or_else(|| format!("a method here must be {METHODS_IN_WORDS}"));
            Ok((method.as_deref().map(known).transpose()?, *status))
        };
        route
            .accepted
            .iter()
            .map(check)
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(|cause| Mistake::new("accept", cause))
    }

    pub(super) fn has(&self, method: &Method, status: StatusCode) -> bool {
        self.0
            .iter()
            .any(|(only, accepted)| status == *accepted && only.as_ref().is_none_or(|only| only == method))
    }
}

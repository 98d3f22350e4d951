//! Finds the fields of an event's data that an expression reads.

use super::{
    Expression,
    syntax::{Term, Variable},
};

impl Expression {
    /// Returns the path of each field of the data that the expression reads. A path ends before a subscript that is
    /// computed, so an empty one stands for all of the data.
    pub(crate) fn data_paths(&self) -> Vec<Vec<String>> {
        let mut paths = Vec::new();
        self.term.collect_data_paths(&mut paths);
        paths.sort_unstable();
        paths.dedup();
        paths
    }

    /// Whether the expression is just one field of the data.
    pub(crate) fn is_data_path(&self) -> bool {
        self.term.data_path().is_some()
    }
}

impl Term {
    /// Returns the name that a subscript stands for, unless it is computed.
    pub(super) fn literal_name(&self) -> Option<String> {
        match self {
            Self::Text(name) | Self::Number(name) => Some(name.clone()),
            _ => None,
        }
    }

    fn data_path(&self) -> Option<Vec<String>> {
        match self {
            Self::Variable(Variable::Data) => Some(Vec::new()),
            Self::Child { parent, subscript } => {
                Some([parent.data_path()?, vec![subscript.literal_name()?]].concat())
            }
            _ => None,
        }
    }

    fn collect_data_paths(&self, paths: &mut Vec<Vec<String>>) {
        match self.data_path() {
            Some(path) => paths.push(path),
            None => self.parts().into_iter().for_each(|part| part.collect_data_paths(paths)),
        }
    }
}

//! How certain a result is, and a value for each degree of certainty.

use crate::Answer;

/// How certain it is that something is allowed. The variants run from the most certain to the least.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Certainty {
    /// It is allowed, however the unknowns turn out.
    #[default]
    Sure,
    /// Something grants it, and something else may stand in the way.
    Doubtful,
    /// Nothing that was read grants it, but something that was not may.
    Speculative,
}

impl Certainty {
    /// Every degree, the most certain first.
    pub const ALL: [Self; 3] = [Self::Sure, Self::Doubtful, Self::Speculative];

    /// Yes if it is sure, and otherwise unknown.
    pub fn answer(self) -> Answer {
        if self == Self::Sure { Answer::Yes } else { Answer::Unknown }
    }
}

/// A value for each [`Certainty`]. Where those are sets, each includes the more certain ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Graded<T>(pub [T; 3]);

impl<T> Graded<T> {
    /// Makes the values, the most certain first.
    pub fn from_fn(value: impl FnMut(Certainty) -> T) -> Self {
        Self(Certainty::ALL.map(value))
    }

    /// The value for one degree of certainty.
    pub fn at(&self, certainty: Certainty) -> &T {
        let [sure, doubtful, speculative] = &self.0;
        match certainty {
            Certainty::Sure => sure,
            Certainty::Doubtful => doubtful,
            Certainty::Speculative => speculative,
        }
    }

    /// The most certain grade whose value fits.
    pub fn first(&self, mut fits: impl FnMut(&T) -> bool) -> Option<Certainty> {
        Certainty::ALL.into_iter().find(|certainty| fits(self.at(*certainty)))
    }
}

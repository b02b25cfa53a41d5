//! Values of which the evidence shows only a part.

/// A value as the evidence has it, and, in a live run, as it really is where that differs.
///
/// Every decision reads `redacted`, so a replay decides alike. `real` only travels on: to the server, as a cursor or a
/// `requestState` must, and to the templates.
#[derive(Clone, Debug, Default)]
pub struct WithSecrets<T> {
    pub redacted: T,
    pub real: Option<T>,
}

impl<T> From<T> for WithSecrets<T> {
    fn from(redacted: T) -> Self {
        WithSecrets { redacted, real: None }
    }
}

impl<T> WithSecrets<T> {
    pub fn real(&self) -> &T {
        self.real.as_ref().unwrap_or(&self.redacted)
    }

    pub fn map<U>(&self, change: impl Fn(&T) -> U) -> WithSecrets<U> {
        WithSecrets { redacted: change(&self.redacted), real: self.real.as_ref().map(change) }
    }

    pub fn into_map<U>(self, change: impl Fn(T) -> U) -> WithSecrets<U> {
        WithSecrets { redacted: change(self.redacted), real: self.real.map(change) }
    }

    pub fn edit(&mut self, change: impl Fn(&mut T)) {
        change(&mut self.redacted);
        self.real.iter_mut().for_each(change);
    }

    /// Works `part` into this value: the redacted one into the redacted, and the real one into the real.
    pub fn absorb<U: Clone>(&mut self, part: WithSecrets<U>, combine: impl Fn(&mut T, U))
    where
        T: Clone,
    {
        if self.real.is_some() || part.real.is_some() {
            let real = self.real.get_or_insert_with(|| self.redacted.clone());
            combine(real, part.real.unwrap_or_else(|| part.redacted.clone()));
        }
        combine(&mut self.redacted, part.redacted);
    }
}

//! Where the secrets go that a server hands out.

use std::sync::Arc;

/// Takes session ids, cookies, codes and tokens, each before anything that could hold it is reported.
#[derive(Clone)]
pub struct Secrets(Arc<dyn Fn(&str) + Send + Sync>);

impl Secrets {
    pub fn new(declare: impl Fn(&str) + Send + Sync + 'static) -> Secrets {
        Secrets(Arc::new(declare))
    }

    pub(super) fn declare(&self, secret: &str) {
        (self.0)(secret);
    }
}

use std::collections::HashSet;
use std::sync::Arc;

use crate::expression::Expression;
use crate::rules::Rules;
use crate::syntax::doubts::doubts_about;
use crate::syntax::lint::{Mistake, lint};
use crate::syntax::parse::parse;
use crate::syntax::shape::Shape;
use crate::syntax::uses::{Use, uses_of};

/// Compiles the expressions of one protocol. They share what they have in common, which matters at 100,000 cases.
#[derive(Default)]
pub struct Compiler {
    shapes: HashSet<Arc<Shape>>,
    last: Option<Expression>,
    last_uses: Vec<Use>,
    doubts: Vec<String>,
    rules: Rules,
}

impl Compiler {
    pub fn under(rules: Rules) -> Compiler {
        Compiler { rules, ..Compiler::default() }
    }

    /// What the expression that was compiled last reaches, and what it compares that with.
    #[doc(hidden)]
    pub fn last_uses(&self) -> &[Use] {
        &self.last_uses
    }

    /// What was most likely not meant in the expressions since this was last asked.
    #[doc(hidden)]
    pub fn take_doubts(&mut self) -> Vec<String> {
        std::mem::take(&mut self.doubts)
    }

    pub fn compile(&mut self, source: &str) -> Result<Expression, Vec<Mistake>> {
        if let Some(last) = self.last.as_ref().filter(|last| last.source() == source) {
            return Ok(last.clone());
        }
        let tree = parse(source).map_err(|mistake| vec![mistake])?;
        let mistakes = lint(&tree, source, self.rules);
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        self.last_uses = uses_of(&tree);
        self.doubts.extend(doubts_about(&tree));
        let shape = Arc::new(Shape::of(&tree));
        let reads = self.shapes.get(&shape).cloned().unwrap_or(shape);
        self.shapes.insert(reads.clone());
        Ok(self.last.insert(Expression::new(source, reads, self.rules)).clone())
    }
}

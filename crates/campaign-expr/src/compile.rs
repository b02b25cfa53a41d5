use std::collections::HashSet;
use std::sync::Arc;

use cel::IdedExpr;
use cel::parser::PrattParser;

use crate::expression::Expression;
use crate::lint::{Mistake, lint};
use crate::shape::Shape;

const MAX_BYTES: usize = 16 << 10;
const MAX_NESTING: u16 = 64;

/// Compiles the expressions of one protocol. They share what they have in common, which matters at 100,000 cases.
#[derive(Default)]
pub struct Compiler {
    shapes: HashSet<Arc<Shape>>,
    last: Option<Expression>,
}

impl Compiler {
    pub fn compile(&mut self, source: &str) -> Result<Expression, Vec<Mistake>> {
        if let Some(last) = self.last.as_ref().filter(|last| last.source() == source) {
            return Ok(last.clone());
        }
        let tree = parse(source).map_err(|mistake| vec![mistake])?;
        let mistakes = lint(&tree, source);
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let shape = Arc::new(Shape::of(&tree));
        let reads = self.shapes.get(&shape).cloned().unwrap_or(shape);
        self.shapes.insert(reads.clone());
        Ok(self.last.insert(Expression::new(source, reads)).clone())
    }
}

pub(crate) fn parse(source: &str) -> Result<IdedExpr, Mistake> {
    let mistake = |at: usize, message: String, help: &str| Mistake { span: at..at + 1, message, help: help.to_owned() };
    if source.len() > MAX_BYTES {
        return Err(mistake(0, "the expression is longer than the limit of 16 KiB".into(), "split it into clauses"));
    }
    PrattParser::new().max_recursion_depth(MAX_NESTING).enable_optional_syntax(true).parse(source).map_err(|errors| {
        if let Some(at) = source.find("${{") {
            return mistake(at, "a template cannot be inside an expression".into(), "drop the `${{` and `}}`");
        }
        let (position, message) =
            errors.errors.first().map(|error| (error.pos, error.msg.as_str())).unwrap_or_default();
        let [line, column] = [position.0, position.1].map(|number| usize::try_from(number - 1).unwrap_or(0));
        let at = source.split_inclusive('\n').take(line).map(str::len).sum::<usize>() + column;
        let message = format!("the expression is not valid CEL: {}", message.trim_start_matches("Syntax error: "));
        mistake(at, message, "CEL writes `==`, `&&`, `||` and `!`, and puts text in quotes")
    })
}

//! Looks up elements before `cel` runs. It would convert a whole list to read one element, once for every row.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators};
use serde_json::Value;

use crate::evaluation::shortcut::{self, Scalar};
use crate::evaluation::variables::Variables;
use crate::syntax::path::{binary, children_mut};

/// Puts a variable in the place of each `list[key]` that is there, and a number in that of each `size(list)`. Returns
/// the new variables.
pub fn hoist<'v>(tree: &mut IdedExpr, variables: &'v Variables<'_>) -> Hoisted<'v> {
    let mut hoisted = Hoisted::default();
    hoisted.visit(tree, variables);
    hoisted
}

#[derive(Default)]
pub struct Hoisted<'v> {
    pub elements: Vec<(String, &'v Value)>,
    pub has_changed_the_tree: bool,
}

impl<'v> Hoisted<'v> {
    fn visit(&mut self, expr: &mut IdedExpr, variables: &'v Variables<'_>) {
        if let Some(replacement) = self.replacement_of(expr, variables) {
            expr.expr = replacement;
            self.has_changed_the_tree = true;
            return;
        }
        match &mut expr.expr {
            // In the body of a loop, a name may be the loop's own.
            Expr::Comprehension(each) => self.visit(&mut each.iter_range, variables),
            _ => children_mut(expr).into_iter().for_each(|child| self.visit(child, variables)),
        }
    }

    fn replacement_of(&mut self, expr: &IdedExpr, variables: &'v Variables<'_>) -> Option<Expr> {
        if matches!(&expr.expr, Expr::Call(call) if call.func_name == "size") {
            let Scalar::Int(size) = shortcut::scalar(expr, variables)? else { return None };
            return Some(Expr::Literal(LiteralValue::Int(size.into())));
        }
        let (operators::INDEX, ..) = binary(expr)? else { return None };
        // No expression can spell this name.
        let name = format!("#{}", self.elements.len());
        self.elements.push((name.clone(), shortcut::find(expr, variables)?));
        Some(Expr::Ident(name))
    }
}

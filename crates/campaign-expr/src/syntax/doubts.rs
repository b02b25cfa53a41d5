//! Expressions that are valid, and most likely not what their author meant.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue};

use crate::syntax::path::children;

pub fn doubts_about(tree: &IdedExpr) -> Vec<String> {
    let mut doubts = Vec::new();
    let mut pending = vec![tree];
    while let Some(expr) = pending.pop() {
        doubts.extend(doubt_about(&expr.expr));
        pending.extend(children(expr));
    }
    doubts
}

fn doubt_about(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Literal(LiteralValue::String(text)) => {
            let (inside, _) = text.inner().split_once("${{")?.1.split_once("}}")?;
            Some(format!(
                "a template in a string of an expression is plain text, and is not expanded; write `{}` outside the quotes",
                campaign_json::shorten(inside.trim(), 80)
            ))
        }
        Expr::Call(call) if call.func_name.starts_with("percentile") => {
            let Expr::Literal(LiteralValue::Double(rank)) = &call.args.last()?.expr else { return None };
            let rank = Some(*rank.inner()).filter(|rank| 0.0 < *rank && *rank < 1.0)?;
            let meant = (rank * 1e8).round() / 1e6;
            Some(format!(
                "`{}` counts from 0 to 100, so {rank} is close to the smallest value; did you mean {meant}?",
                call.func_name
            ))
        }
        _ => None,
    }
}

//! Rewrites a tree so that `cel` evaluates it by our rules. The functions that it calls instead begin with `@`.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, SelectExpr, operators};

use crate::rules::Rules;
use crate::syntax::path::children_mut;

/// The variable that `files` stands for where no path is spelled out. It holds what exists or was made at the start,
/// while `files` itself also has an entry for every path that some expression names.
pub const LISTED_FILES: &str = "@files";

pub fn rewrite(expr: &mut IdedExpr, rules: Rules) {
    if rules > Rules::FirstRelease {
        rewrite_files(expr);
        rewrite_operations(expr, rules);
    }
}

pub fn call(function: &str, args: Vec<IdedExpr>) -> Expr {
    Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args })
}

pub fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn text(text: &str) -> IdedExpr {
    node(Expr::Literal(LiteralValue::String(text.to_owned().into())))
}

fn is_files(expr: &IdedExpr) -> bool {
    matches!(&expr.expr, Expr::Ident(name) if name == "files")
}

fn rewrite_files(expr: &mut IdedExpr) {
    let facts_of = |path: IdedExpr| call("@file", vec![node(Expr::Ident(LISTED_FILES.to_owned())), path]);
    let exists = |path| {
        Expr::Select(SelectExpr { operand: Box::new(node(facts_of(path))), field: "exists".into(), test: false })
    };
    match &mut expr.expr {
        Expr::Ident(name) if name == "files" => *name = LISTED_FILES.to_owned(),
        Expr::Comprehension(each) if each.iter_var == "files" => rewrite_files(&mut each.iter_range),
        Expr::Select(select) if is_files(&select.operand) => {
            // The path is spelled out, so `files` has an entry for it.
            if select.test {
                let entry = node(Expr::Select(SelectExpr { test: false, ..select.clone() }));
                expr.expr = Expr::Select(SelectExpr { operand: Box::new(entry), field: "exists".into(), test: false });
            }
        }
        Expr::Call(CallExpr { func_name, args, .. }) if args.len() == 2 && args.iter().any(is_files) => {
            let is_lookup = is_files(&args[0])
                && [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT].contains(&func_name.as_str());
            if is_lookup && matches!(args[1].expr, Expr::Literal(_)) {
                return;
            }
            let is_membership = is_files(&args[1]) && func_name == operators::IN;
            args.iter_mut().for_each(rewrite_files);
            if is_membership {
                expr.expr = exists(args.swap_remove(0));
            } else if is_lookup && func_name == operators::INDEX {
                expr.expr = facts_of(args.swap_remove(1));
            }
        }
        _ => children_mut(expr).into_iter().for_each(rewrite_files),
    }
}

fn rewrite_operations(expr: &mut IdedExpr, rules: Rules) {
    children_mut(expr).into_iter().for_each(|child| rewrite_operations(child, rules));
    let is_format_2 = rules >= Rules::Format2;
    let require_container =
        |operand: &mut IdedExpr, key: IdedExpr| operand.expr = call("@container", vec![std::mem::take(operand), key]);
    match &mut expr.expr {
        Expr::Select(select) if select.test && is_format_2 => {
            require_container(&mut select.operand, text(&select.field))
        }
        Expr::Call(operation) => match (operation.func_name.as_str(), operation.args.as_mut_slice()) {
            (operators::OPT_SELECT | operators::OPT_INDEX, [base, key]) if is_format_2 => {
                require_container(base, key.clone())
            }
            // `cel` appends to a loop's accumulator in place, but only if it finds this form unchanged.
            (operators::ADD, [IdedExpr { expr: Expr::Ident(name), .. }, _]) if name.starts_with('@') => {}
            (
                operators::ADD | operators::SUBSTRACT | operators::MULTIPLY | operators::DIVIDE | operators::MODULO,
                [_, _],
            ) => {
                let function = if is_format_2 { "@mixed" } else { "@unmixed" };
                let operator = std::mem::replace(&mut operation.func_name, function.to_owned());
                operation.args.push(text(&operator));
            }
            ("matches", _) => {
                operation.func_name = if is_format_2 { "matches_ascii" } else { "matches_unicode" }.to_owned()
            }
            _ => {}
        },
        _ => {}
    }
}

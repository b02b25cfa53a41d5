//! Runs a syntax tree, within the budget.

use cel::{Context, IdedExpr};
use serde_json::Value;

use crate::evaluation::budget;
use crate::evaluation::convert::{to_cel, to_json};
use crate::evaluation::hoist::hoist;
use crate::evaluation::shortcut;
use crate::evaluation::table;
use crate::evaluation::variables::{Variable, Variables};
use crate::functions::arithmetic;
use crate::functions::registry;
use crate::scope::ScopeWithRules;
use crate::syntax::path::children;
use crate::syntax::rewrite::{LISTED_FILES, rewrite};
use crate::syntax::shape::Shape;

/// `cel` can use 100 KiB of stack for each level, so a deeper tree gets a stack of its own.
const SHALLOW: usize = 12;

pub enum Failure {
    Cel(cel::ExecutionError),
    Other(String),
}

/// The value of a part of an expression.
pub fn value_of(part: &IdedExpr, scope: ScopeWithRules<'_>) -> Option<Value> {
    run(part, &Shape::of(part), scope).ok()
}

fn depth(expr: &IdedExpr) -> usize {
    1 + children(expr).into_iter().map(depth).max().unwrap_or(0)
}

pub fn run(tree: &IdedExpr, reads: &Shape, scope: ScopeWithRules<'_>) -> Result<Value, Failure> {
    let variables = Variables::of(reads, scope);
    if let Some(value) = shortcut::scalar(tree, &variables) {
        return Ok(value.into());
    }
    let mut tree = tree.clone();
    let hoisted = hoist(&mut tree, &variables);
    let narrowed = hoisted.has_changed_the_tree.then(|| Shape::of(&tree));
    run_in_cel(tree, narrowed.as_ref().unwrap_or(reads), &variables, &hoisted.elements, scope)
}

fn run_in_cel(
    mut tree: IdedExpr,
    reads: &Shape,
    variables: &Variables<'_>,
    elements: &[(String, &Value)],
    scope: ScopeWithRules<'_>,
) -> Result<Value, Failure> {
    rewrite(&mut tree, scope.rules);
    let is_shallow = depth(&tree) <= SHALLOW;
    let work = || (resolve(tree, reads, variables, elements), arithmetic::take_met_old_rule());
    let (value, met_old_rule) = if is_shallow {
        work()
    } else {
        std::thread::scope(|threads| {
            let thread = std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(threads, work);
            let thread =
                thread.map_err(|error| Failure::Other(format!("there is no memory for the evaluation: {error}")))?;
            Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?
    };
    if met_old_rule {
        scope.note_old_arithmetic();
    }
    value
}

fn resolve(
    mut tree: IdedExpr,
    reads: &Shape,
    variables: &Variables<'_>,
    elements: &[(String, &Value)],
) -> Result<Value, Failure> {
    let mut context = Context::with_env(registry::environment().map_err(|error| Failure::Other(error.to_string()))?);
    for (name, variable) in variables.iter() {
        let shape = if *name == LISTED_FILES { Some(Shape::whole()) } else { reads.named(name) };
        let Some(shape) = shape else { continue };
        let value = match variable {
            Variable::Json(value) => to_cel(value, shape),
            Variable::Tables(tables) => table::to_cel(tables, shape),
        };
        context.add_variable_as_val(*name, value);
    }
    for (name, element) in elements {
        context.add_variable_as_val(name, to_cel(element, reads.named(name).unwrap_or(Shape::whole())));
    }
    budget::meter(&mut tree);
    budget::reset();
    let result = cel::Value::resolve_val(&tree, &context);
    if let Some(limit) = budget::exceeded() {
        return Err(Failure::Other(limit.to_owned()));
    }
    to_json(result.map_err(Failure::Cel)?.as_ref())
        .map_err(|kind| Failure::Other(format!("the result, {kind}, has no JSON form")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use serde_json::json;

    use super::*;
    use crate::rules::Rules;
    use crate::syntax::parse::parse;

    fn any_expression() -> impl Strategy<Value = String> {
        let leaves = [
            "0",
            "1",
            "-1",
            "9223372036854775807",
            "1.0",
            "'a'",
            "'é'",
            "true",
            "false",
            "null",
            "n",
            "t",
            "v",
            "v.list",
            "v.list[n]",
            "v.list[2].a",
            "v[t]",
            "v['1']",
            "v[1]",
            "v.half",
            "v.huge",
            "v.absent",
            "v.?a",
            "absent",
        ];
        select(leaves.to_vec()).prop_map(str::to_owned).prop_recursive(3, 12, 2, |inner| {
            let binary = ["==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%", "&&", "||", "in"];
            let unary = [
                "!(X)",
                "size(X)",
                "string(X)",
                "v.list[X]",
                "v[X]",
                "has(v[X].a)",
                "v.list[X].?a",
                "[X].map(n, v.list[n])",
            ];
            prop_oneof![
                (inner.clone(), select(binary.to_vec()), inner.clone())
                    .prop_map(|(a, sign, b)| format!("({a} {sign} {b})")),
                (select(unary.to_vec()), inner).prop_map(|(form, operand)| form.replace('X', &operand)),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 8000, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn shortcuts_and_hoisting_change_no_result(
            source in any_expression(),
            rules in select(vec![Rules::FirstRelease, Rules::default(), Rules::Format2]),
        ) {
            let list = json!([7, "a", {"a": true, "b": 1}]);
            let values = json!({"n": 1, "t": "a", "v": {"list": list, "a": {"a": -3}, "1": false, "half": 0.5, "huge": u64::MAX}});
            let scope = ScopeWithRules { scope: &values, rules };
            let tree = parse(&source).unwrap();
            let reads = Shape::of(&tree);
            let by_cel_alone = run_in_cel(tree.clone(), &reads, &Variables::of(&reads, scope), &[], scope);
            prop_assert_eq!(run(&tree, &reads, scope).ok(), by_cel_alone.ok(), "{}", source);
        }
    }
}

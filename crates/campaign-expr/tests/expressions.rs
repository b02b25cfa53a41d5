#![allow(clippy::unwrap_used)]

use campaign_expr::{Compiler, Expression, Piece, split_template};
use campaign_json::{Limits, parse};
use proptest::prelude::*;
use serde_json::{Value, json};

fn compile(source: &str) -> Expression {
    Compiler::default().compile(source).unwrap_or_else(|mistakes| panic!("{source}: {mistakes:?}"))
}

fn scope() -> Value {
    let text = r#"{"payload": {"n": 2, "s": " a,b ", "ok": "failed", "rows": [{"id": 1, "x": 0}, {"id": 2}], "m": {"z": 1, "b": 2, "k": 3},
        "big": 18446744073709551617, "bigger": 18446744073709551618, "f": 0.5}}"#;
    parse(text, Limits::MESSAGE).unwrap()
}

#[test]
fn expressions_give_the_same_on_the_projection_as_on_the_whole() {
    for (source, expected) in [
        ("payload.n + 1", json!(3)),
        ("payload.n == 2.0 && payload.f < 1", json!(true)),
        ("payload.s.trim().split(',').join('+').replace('a', 'x').upperAscii()", json!("X+B")),
        ("'abc'.split('')", json!(["a", "b", "c"])),
        ("payload.m.map(k, k)", json!(["b", "k", "z"])),
        ("payload.m.map(k, payload.m[k])", json!([2, 3, 1])),
        ("size(payload.m) + payload.rows.size()", json!(5)),
        ("payload.rows.filter(r, has(r.x))", json!([{"id": 1, "x": 0}])),
        ("payload.rows.all(r, r.id > 0) && payload.rows[1].id == 2", json!(true)),
        ("[payload.?nope.orValue(7), payload.?n.orValue(7), payload.?m.?k.value()]", json!([7, 2, 3])),
        ("payload.?n == optional.of(2) && 'k' in payload.m && type(payload.s) == string", json!(true)),
        ("payload.big != payload.bigger && payload.big == payload.big && payload.big > 1", json!(true)),
        ("sha256('').startsWith('e3b0c442') && payload.s.matches('a.b') && matches('x', '^x$')", json!(true)),
        ("int('3') + int(2.5) == 5 && string(1) == '1' && double(1) == 1.0 && bool('true')", json!(true)),
        ("'abc'.substring(1).indexOf('c') + 'aa'.lastIndexOf('a') + size('é'.charAt(0).lowerAscii())", json!(3)),
    ] {
        let expression = compile(source);
        assert_eq!(expression.evaluate(&scope()).as_ref(), Ok(&expected), "{source}");
        assert_eq!(expression.evaluate(&expression.reads().project(&scope())), Ok(expected), "{source}");
    }
}

#[test]
fn only_what_is_named_is_kept() {
    let kept = compile("payload.rows.all(r, r.id > 0)").reads().project(&scope());
    assert_eq!(kept, json!({"payload": {"rows": [{"id": 1}, {"id": 2}]}}));
}

#[test]
fn messages_show_actual_values() {
    let why = |source| compile(source).why_false(&scope());
    assert_eq!(why("payload.n == 2 && payload.ok == 'passed'"), r#"payload.ok is "failed", expected "passed""#);
    assert_eq!(why("size(payload.rows) >= 3"), "size(payload.rows) is 2, expected at least 3");
    assert_eq!(why("payload.s.contains('x')"), r#"payload.s is " a,b ""#);
    let error = |source| compile(source).test(&scope()).unwrap_err().0;
    assert_eq!(error("payload.rowz != 1"), "payload.rowz is missing; did you mean `rows`?");
    assert_eq!(error("payload.n"), "the result is 2, not true or false");
}

#[test]
fn mistakes_that_parse_are_caught() {
    for (source, message) in [
        ("len(x) > 0", "unknown function `len`"),
        ("x.matches('(')", "invalid regular expression"),
        ("cases.my-case.payload.ok", "read as a minus"),
        ("x.?ok != true", "an optional never equals"),
        ("latency_seconds * 1000 < 5", "cannot mix"),
        ("x.trim(1)", "cannot take 1"),
        ("x = 1", "not valid CEL"),
        ("${{ x }} == 1", "template cannot be inside"),
        (&format!("{}1{}", "[".repeat(5000), "]".repeat(5000)), "limit"),
        (&format!("{}1", "1+".repeat(5000)), "limit"),
        (&format!("x{}", ".a".repeat(5000)), "limit"),
    ] {
        let mistakes = Compiler::default().compile(source).unwrap_err();
        assert!(mistakes[0].message.contains(message), "{mistakes:?}");
    }
}

#[test]
fn endless_work_and_growth_are_stopped_even_under_or_true() {
    let looping = (0..12).fold("true".to_owned(), |body, n| format!("[0,1,2,3,4,5,6,7,8,9].all(v{n}, {body})"));
    let doubling = format!("size(['aaaaaaaa']{}) > 0", ".map(s, s + s + s + s)".repeat(20));
    let squaring = format!("size(['aaaaaaaa']{}) > 0", ".map(s, s.replace('a', s))".repeat(6));
    for source in [looping, doubling, squaring] {
        let error = compile(&format!("{source} || true")).test(&scope()).unwrap_err();
        assert!(error.0.contains("budget"), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn a_template_ends_at_the_braces_outside_its_strings(before in "[^$]{0,9}", inner in "[a-z}{$ é]{0,9}", after in "[^$]{0,9}") {
        let code = format!(" {{'k': {{'j': \"{inner}\\\"\"}}}} ");
        let text = format!("{before}${{{{{code}}}}}{after}");
        let pieces = split_template(&text).unwrap();
        let codes: Vec<_> = pieces.iter().filter_map(|piece| match piece { Piece::Code(range) => Some(&text[range.clone()]), _ => None }).collect();
        prop_assert_eq!(codes, vec![code.as_str()]);
    }

    #[test]
    fn the_pieces_of_any_text_put_it_together_again(text in r#"(\$\{\{|\}\}|[{}$'"\\ré ]){0,12}"#) {
        match split_template(&text) {
            Err(open) => prop_assert!(text[open..].starts_with("${{")),
            Ok(pieces) => {
                let spell = |piece: Piece| match piece { Piece::Text(range) => text[range].to_owned(), Piece::Code(range) => format!("${{{{{}}}}}", &text[range]) };
                prop_assert_eq!(pieces.into_iter().map(spell).collect::<String>(), text.clone());
            }
        }
    }

    #[test]
    fn any_text_is_refused_with_a_reason_or_needs_only_what_it_reads(source in r#"(payload|\.|\?|n|é|'|"|\\|\(|\)|\[|\]|\{|\}|:|,|1|-|\+|!|==|all|has| ){0,9}"#) {
        match Compiler::default().compile(&source) {
            Ok(expression) => {
                // A run keeps only what an expression is known to read, and that must be enough.
                let kept = expression.reads().project(&scope());
                prop_assert_eq!(expression.evaluate(&kept).ok(), expression.evaluate(&scope()).ok());
            }
            Err(mistakes) => prop_assert!(!mistakes[0].message.is_empty()),
        }
    }
}

#[test]
fn the_deepest_expression_that_compiles_can_be_evaluated() {
    assert_eq!(compile(&format!("size([1]{})", ".map(n, n)".repeat(60))).evaluate(&scope()), Ok(json!(1)));
    assert_eq!(compile(&format!("{}1", "1 + ".repeat(63))).evaluate(&scope()), Ok(json!(64)));
}

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{Patterns, Reading, Unusable, check_schema, validate};

fn check(schema: &Value, value: &Value) -> Result<Vec<String>, Unusable> {
    Ok(validate(schema, value, Reading::Exact, &mut Patterns::default())?.iter().map(ToString::to_string).collect())
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaves = json!([null, true, 0, 1, 1.0, 2.5, -3, 6, "", "a", "ab1", "é"]);
    select(leaves.as_array().unwrap().clone()).prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
            prop::collection::vec((select(vec!["a", "b", "c1"]), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn any_schema() -> impl Strategy<Value = Value> {
    let leaves = json!([
        true, false, {"type": "integer"}, {"type": ["string", "null"]}, {"type": "object"}, {"type": "array"},
        {"const": 1}, {"enum": ["a", [1], {"a": 0}]}, {"minimum": 1}, {"exclusiveMaximum": 2.5}, {"multipleOf": 1.5},
        {"minLength": 1}, {"maxLength": 1}, {"pattern": "^\\w+$"}, {"pattern": "^(?!a)"}, {"required": ["a"]},
        {"minItems": 2}, {"maxProperties": 1}, {"uniqueItems": true}, {"dependentRequired": {"a": ["b"]}},
        {"items": {"$ref": "#"}}, {"properties": {"a": {"$ref": "#"}}},
    ]);
    select(leaves.as_array().unwrap().clone()).prop_recursive(3, 12, 3, |inner| {
        let keyword = (0..15usize, inner.clone(), inner).prop_map(|(kind, a, b)| match kind {
            0..3 => json!({(["allOf", "anyOf", "oneOf"][kind]): [a, b]}),
            3 => json!({"if": a, "then": b}),
            4 => json!({"if": a, "else": b}),
            5 => json!({"properties": {"a": a, "b": b}}),
            6 => json!({"patternProperties": {"\\d": a}, "additionalProperties": b}),
            7 => json!({"prefixItems": [a], "items": b}),
            8 => json!({"dependentSchemas": {"a": a}}),
            _ => json!({(["not", "items", "contains", "propertyNames", "unevaluatedProperties", "unevaluatedItems"][kind - 9]): a}),
        });
        prop::collection::vec(keyword, 1..3)
            .prop_map(|parts| parts.iter().flat_map(|part| part.as_object().unwrap().clone()).collect())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: prop::test_runner::RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

    #[test]
    fn agrees_with_the_jsonschema_crate(schema in any_schema(), values in prop::collection::vec(any_value(), 8)) {
        let peer = jsonschema::validator_for(&schema).unwrap();
        for value in values {
            prop_assert_eq!(check(&schema, &value).unwrap().is_empty(), peer.is_valid(&value), "{} on {}", schema, value);
        }
    }
}

#[test]
fn a_recursive_schema_is_checked_to_the_bottom() {
    let branch = |op| json!({"properties": {"arg": {"$ref": "#"}, "op": {"const": op}}});
    let schema = json!({"anyOf": (["neg", "not", "abs", "lit"].map(branch))});
    let tree = |leaf| (0..90).fold(json!({"op": leaf}), |arg, _| json!({"op": "abs", "arg": arg}));
    assert_eq!(check(&schema, &tree("lit")), Ok(vec![]));
    assert_eq!(check(&schema, &tree("new")), Ok(vec![format!("{}/op: the value is not \"neg\"", "/arg".repeat(90))]));
}

#[test]
fn work_without_end_is_refused() {
    let doubling: Value = (0..60)
        .map(|n| (n.to_string(), json!({"allOf": vec![json!({"$ref": format!("#/$defs/{}", n + 1)}); 2]})))
        .chain([("60".into(), json!(true))])
        .collect();
    assert_eq!(check(&json!({"$ref": "#/$defs/0", "$defs": doubling}), &json!(1)), Err(Unusable::TooCostly));
    // A debug build needs as much stack as the program's threads have.
    let endless = std::thread::Builder::new().stack_size(8 << 20).spawn(|| check(&json!({"$ref": "#"}), &json!({})));
    assert_eq!(endless.unwrap().join().unwrap(), Err(Unusable::TooDeep));
    assert_eq!(check(&json!({"pattern": "^((?=a)a+)+\\1$"}), &json!("a".repeat(50) + "!")), Err(Unusable::TooCostly));
    assert!(matches!(check(&json!({"$ref": "https://example.invalid/x"}), &json!(1)), Err(Unusable::Reference(_))));
}

#[test]
fn older_drafts_and_named_references_are_understood() {
    let tuple = json!({"items": [{"type": "string"}], "additionalItems": false});
    assert_eq!(check(&tuple, &json!(["a", 1])), Ok(vec!["/1: no value is allowed here".into()]));
    assert_eq!(check(&json!({"minimum": 1, "exclusiveMinimum": true}), &json!(1)).unwrap().len(), 1);
    let named = json!({"allOf": [{"$ref": "#n"}, {"$ref": "big.json"}], "$defs": {
        "a": {"$anchor": "n", "type": "number"}, "b": {"$id": "big.json", "minimum": 9}}});
    assert_eq!([json!(9), json!(1), json!("x")].map(|value| check(&named, &value).unwrap().len()), [0, 1, 1]);
}

#[test]
fn a_redacted_value_is_not_a_wrong_one() {
    let marker = json!("[REDACTED:declared:1]");
    for schema in
        [json!({"type": "integer"}), json!({"not": {"type": "string"}}), json!({"oneOf": [{"const": 1}, {"const": 2}]})]
    {
        assert_eq!(check(&schema, &marker), Ok(vec![]), "{schema}");
    }
}

#[track_caller]
fn tells_apart(schema: Value, good: Value, bad: Value) {
    assert_eq!(check_schema(&schema), Ok(()), "{schema}");
    assert_eq!(check(&schema, &good), Ok(vec![]), "{schema}");
    assert_eq!(check(&schema, &bad).map(|found| found.is_empty()), Ok(false), "{schema}");
}

#[test]
fn patterns_mean_what_they_do_in_javascript() {
    for (pattern, good, bad) in [
        (r"^[^[\]]+$", "abc", "a[c"),
        (r"^[^]$", "\n", ""),
        (r"^a[]?$", "a", "a]"),
        (r"^[^\0]+$", "0", "\0"),
        (r"^[^\uD800-\uDFFF]$", "😀", "ab"),
        (r"^\uD83D\uDE00$", "😀", "a"),
        (r"^\s$", "\u{3000}", "\u{85}"),
        (r"^.$", "é", "\r"),
        (r"a\b", "aé", "ab"),
        (r"^[\w-.]+$", "a-.", "é"),
        (r"^[a&&b~~]+$", "&~", "c"),
        (r"^\<a{b}\/\cJ$", "<a{b}/\n", "a"),
        (r"^[\p{L}\p{N}]{1,255}$", "aж1", "a b"),
        (r"^(?<x>a|b)\k<x>$", "bb", "ab"),
        (r"(?i)\A[[:alpha:]]X\Z", "ax", "1x"),
    ] {
        tells_apart(json!({"pattern": pattern}), good.into(), bad.into());
    }
}

#[test]
fn a_declared_dialect_is_obeyed_and_an_unknown_one_is_said_so() {
    let of = |uri: &str| json!({"$schema": uri, "prefixItems": [{"type": "string"}], "items": {"type": "number"}});
    tells_apart(of("http://json-schema.org/draft-07/schema#"), json!([1]), json!(["a"]));
    tells_apart(of("https://json-schema.org/draft/2020-12/schema"), json!(["a"]), json!([1]));
    assert!(matches!(check(&of("https://example.invalid/mine"), &json!([])), Err(Unusable::Dialect(_))));
}

#[test]
fn references_start_at_their_resource_and_dynamic_ones_at_the_outermost() {
    let inner = json!({"$id": "https://example.invalid/a", "$ref": "#/$defs/x", "$defs": {"x": {"type": "string"}}});
    tells_apart(json!({"items": inner, "$defs": {"x": {"type": "integer"}}}), json!(["a"]), json!([1]));
    let page = json!({"$id": "page", "items": {"$dynamicRef": "#row"}, "$defs": {"row": {"$dynamicAnchor": "row"}}});
    let page_of =
        |kind| json!({"$id": kind, "$ref": "page", "$defs": {"row": {"$dynamicAnchor": "row", "type": kind}}});
    let either = json!({"anyOf": [page_of("string"), page_of("null")], "$defs": {"page": page}});
    tells_apart(either, json!([null]), json!([1]));
}

#[test]
fn multiples_are_exact() {
    let number = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    for (step, good, bad) in [("1", "1e308", "1000000000000000.5"), ("0.1", "0.3", "0.35"), ("1.5", "-0.0", "1e400")] {
        tells_apart(json!({"multipleOf": number(step)}), number(good), number(bad));
    }
}

#[test]
fn an_unusable_part_is_found_though_no_value_leads_there() {
    for part in [
        json!({"type": "str"}),
        json!({"required": true}),
        json!({"pattern": "(a"}),
        json!({"pattern": "[z-a]"}),
        json!({"$ref": "other.json"}),
        json!({"minLength": -1}),
        json!("string"),
    ] {
        assert_eq!(check_schema(&json!({"properties": {"a": part}})).unwrap_err().0, "/properties/a", "{part}");
    }
}

#[test]
fn what_an_sdk_coerces_is_told_from_what_it_refuses() {
    let schema = json!({"required": ["n"], "additionalProperties": false, "properties": {
        "n": {"type": "integer", "maximum": 5}, "on": {"type": "boolean"}, "tags": {"type": "array"}, "s": {"type": "string"}}});
    let is_harmless =
        |value| validate(&schema, &value, Reading::Coercing, &mut Patterns::default()).unwrap().is_empty();
    assert!(is_harmless(json!({"n": "3", "on": "yes", "tags": "[1]", "s": null, "extra": 1})));
    for harmful in [json!({}), json!({"n": "6"}), json!({"n": "x"}), json!({"n": null}), json!({"n": 1, "s": 5})] {
        assert!(!is_harmless(harmful.clone()), "{harmful}");
    }
}

#[test]
fn stored_runs_keep_their_reading() {
    let released = |schema, value| validate(&schema, &value, Reading::Released, &mut Patterns::default());
    assert_eq!(released(json!({"multipleOf": 1}), json!(1000000000000000.5)), Ok(vec![]));
    assert!(matches!(released(json!({"pattern": "[^]"}), json!("a")), Err(Unusable::Pattern(_))));
    let ignored = json!({"$schema": "http://json-schema.org/draft-07/schema#", "unevaluatedItems": false});
    assert_eq!(released(ignored, json!([1])).unwrap().len(), 1);
}

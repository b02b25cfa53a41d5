use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Map, Value, json};

use crate::{Generator, NoArguments, Request, slots};

fn draws(
    generator: &mut Generator,
    tool: &str,
    schema: &Value,
    is_invalid: bool,
    count: u64,
) -> Result<Vec<Value>, NoArguments> {
    let request = Request { tool, schema, pinned: &Map::new(), is_invalid, seed: 7 };
    (1..=count).map(|trial| generator.draw(&request, trial)).collect()
}

fn valid(schema: &Value, count: u64) -> Vec<Value> {
    draws(&mut Generator::new("/w"), "t", schema, false, count).unwrap()
}

fn of(properties: Value) -> Value {
    json!({"type": "object", "required": Vec::from_iter(properties.as_object().unwrap().keys()), "properties": properties})
}

fn any_schema() -> impl Strategy<Value = Value> {
    let leaves = json!([
        {"type": "string"}, {"type": "string", "minLength": 9, "maxLength": 12}, {"type": "boolean"}, {},
        {"type": "string", "pattern": "^[A-Z]{2}-\\d{3,}$"}, {"type": "string", "pattern": "^(?!a)[a-c]+$", "minLength": 2},
        {"type": "string", "format": "date-time"}, {"type": ["string", "null"], "format": "uri"}, {"enum": ["a", 1, null]},
        {"type": "integer", "exclusiveMinimum": 5, "maximum": 9}, {"type": "integer", "multipleOf": 7, "maximum": -3},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001}, {"type": "number", "multipleOf": 0.25},
        {"$ref": "#/$defs/tree"},
    ]);
    let inner = select(leaves.as_array().unwrap().clone()).prop_recursive(2, 8, 2, |inner| {
        (0..7, inner.clone(), inner).prop_map(|(kind, a, b)| match kind {
            0 => json!({"anyOf": [a, b]}),
            1 => json!({"type": "array", "items": a, "minItems": 2, "maxItems": 3, "uniqueItems": true}),
            2 => json!({"type": "array", "prefixItems": [a, b], "items": false}),
            3 => json!({"type": "object", "additionalProperties": a}),
            4 => json!({"allOf": [of(json!({"a": a})), of(json!({"b": b}))]}),
            5 => json!({"oneOf": [of(json!({"kind": {"const": "a"}, "v": a})), of(json!({"kind": {"const": "b"}, "v": b}))]}),
            _ => json!({"type": "object", "properties": {"a": a, "b": b}, "required": ["b"], "additionalProperties": false}),
        })
    });
    (inner.clone(), inner).prop_map(|(a, b)| {
        let tree = json!({"type": "object", "required": ["n"], "properties": {
            "n": {"type": "integer"}, "children": {"type": "array", "items": {"$ref": "#/$defs/tree"}}}});
        json!({"type": "object", "required": ["a"], "properties": {"a": a, "b": b}, "$defs": {"tree": tree}})
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: prop::test_runner::RngSeed::Fixed(3), failure_persistence: None, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn valid_values_pass_and_invalid_ones_fail_by_another_validator(schema in any_schema()) {
        let peer = jsonschema::validator_for(&schema).unwrap();
        let mut generator = Generator::new("/w");
        for is_invalid in [false, true] {
            let request = Request { tool: "t", schema: &schema, pinned: &Map::new(), is_invalid, seed: 1 };
            for trial in (1..30).chain(1000..1010) {
                let drawn = generator.draw(&request, trial).unwrap();
                let shrunk = (trial % 10 == 0).then(|| generator.shrink(&request, &drawn, &[])).flatten();
                for value in shrunk.into_iter().chain([drawn]) {
                    prop_assert_eq!(peer.is_valid(&value), !is_invalid, "{} for {}", value, schema);
                }
            }
        }
    }
}

#[test]
fn the_edges_come_first_and_a_seed_gives_the_same_values() {
    let schema = json!({"type": "object", "required": ["s"], "properties": {
        "s": {"type": "string"}, "n": {"type": "integer", "maximum": 40}, "e": {"enum": ["x", "y", "z"]},
        "l": {"type": "array", "items": {"type": "integer"}}, "o": {"anyOf": [{"type": "string"}, {"type": "null"}]}}});
    let drawn = valid(&schema, 45);
    for (name, edge) in [
        ("s", json!("")),
        ("n", json!(0)),
        ("n", json!(-1)),
        ("n", json!(40)),
        ("e", json!("z")),
        ("l", json!([])),
        ("o", Value::Null),
    ] {
        assert!(drawn.iter().any(|arguments| arguments.get(name) == Some(&edge)), "{name}: {edge}");
    }
    assert!(drawn.iter().any(|arguments| arguments["s"].as_str().unwrap().len() == 10_000));
    assert!(drawn.iter().any(|arguments| arguments.as_object().unwrap().len() == 4 && arguments.get("n").is_none()));
    assert_eq!(valid(&schema, 150), valid(&schema, 150));
}

#[test]
fn places_lead_nowhere_whatever_a_reply_or_the_schema_suggests() {
    let text = json!({"type": "string"});
    let schema = of(json!({"path": {"type": "string", "default": "/etc"}, "callbackUrl": text, "host": text,
        "to": {"type": "string", "pattern": "^https?://.+$"}, "files": {"type": "array", "items": text}}));
    let mut generator = Generator::new("/w");
    generator.pool.add(
        0,
        "list",
        &json!({}),
        &json!({"host": "real.example.org", "path": "notes", "to": "https://example.org"}),
    );
    for is_invalid in [false, true] {
        for arguments in draws(&mut generator, "t", &schema, is_invalid, 150).unwrap() {
            for slot in slots(&arguments).iter().filter(|slot| slot.pointer != "/files") {
                let text = slot.value.as_str().unwrap();
                assert!(
                    if ["path", "files"].contains(&slot.name) {
                        text.starts_with("/w")
                    } else {
                        text.contains(".invalid")
                    },
                    "{arguments}"
                );
            }
        }
    }
}

#[test]
fn ids_from_replies_reach_the_arguments_that_mean_them() {
    let mut generator = Generator::new("/w");
    generator.pool.add(0, "create_user", &json!({}), &json!({"id": 500}));
    generator.pool.add(1, "add_note", &json!({}), &json!("Created note #77."));
    let drawn = draws(&mut generator, "get", &of(json!({"noteId": {"type": "integer"}})), false, 100).unwrap();
    assert!(drawn.iter().filter(|arguments| arguments["noteId"] == 77).count() > 50);
    let (_, origin) = generator.pool.origin_of(2, "get", "noteId", &json!(77)).unwrap();
    assert_eq!((origin.call, origin.selector.as_str()), (1, ".payload.substring(14).split(\".\")[0]"));
}

#[test]
fn shrinking_ends_at_the_smallest_value_that_fails() {
    let schema = json!({"type": "object", "required": ["n", "s"]});
    let request = Request { tool: "t", schema: &schema, pinned: &Map::new(), is_invalid: false, seed: 0 };
    let fails = |value: &Value| value["n"].as_i64() > Some(4321) && value["s"].as_str().unwrap().contains('好');
    let (mut failing, mut tried) =
        (json!({"n": 9007199254740991i64, "s": "Grüße 你好 мир", "more": [1, 2]}), Vec::new());
    while let Some(next) = Generator::new("/w").shrink(&request, &failing, &tried) {
        tried.push(next.clone());
        failing = if fails(&next) { next } else { failing };
    }
    assert_eq!(failing, json!({"n": 4322, "s": "好"}));
    assert!(tried.len() < 300, "{}", tried.len());
}

#[test]
fn a_schema_without_values_is_said_so() {
    let mut generator = Generator::new("/w");
    let endless = of(json!({"a": {"$ref": "#"}, "b": {"$ref": "#"}}));
    assert!(matches!(draws(&mut generator, "t", &endless, false, 1), Err(NoArguments::NoneValid)));
    assert!(matches!(draws(&mut generator, "t", &json!({"type": "object"}), true, 1), Err(NoArguments::NoneInvalid)));
    assert!(matches!(draws(&mut generator, "t", &json!({"type": "dict"}), false, 1), Err(NoArguments::Unusable(_))));
}

//! Mistakes in a protocol with agents.

use crate::support::*;

fn base() -> Value {
    json!({"experiment": "t", "models": {"main": {"url": "http://127.0.0.1:9/v1", "model": "m"}}, "cases": [{"name": "a", "agent": "Hi"}]})
}

#[test]
fn check_names_each_mistake() {
    let case = |more: Value| json!({"cases": [merged(json!({"name": "a", "agent": "Hi"}), &more)]});
    let model = |more: Value| json!({"models": {"main": merged(base()["models"]["main"].take(), &more)}});
    let mistakes = [
        (case(json!({"model": "mian"})), "did you mean `main`?"),
        (case(json!({"arguments": {}})), "`arguments` has no meaning with `agent`"),
        (case(json!({"expect": "calls.exists(c, c.tol == 'x')"})), "unknown field of a receipt `tol`"),
        (case(json!({"expect": "usage.inputs > 0"})), "did you mean `input`?"),
        (case(json!({"expect": "stop == 'answerd'"})), "did you mean `answered`?"),
        (case(json!({"max_turns": 0})), "above 0"),
        (case(json!({"user": {"when": "true"}})), "lacks `say`"),
        (case(json!({"user": {"when": "true", "say": "${{ env.HOME }}"}})), "`env` cannot be used here"),
        (case(json!({"user": {"model": "main"}})), "lacks `until`"),
        (json!({"cases": [{"name": "a", "exec": ["true"], "system": "x"}]}), "belongs to a case with `agent`"),
        (json!({"cases": [{"name": "a", "exec": ["true"], "expect": "turns > 1"}]}), "an agent's own receipt"),
        (json!({"cases": [{"name": "a", "tool": "echo"}]}), "this needs a server"),
        (json!({"models": {}}), "`agent` needs a model"),
        (json!({"budget": {"cost": 1}}), "has no `price`"),
        (json!({"budget": {}}), "limits nothing"),
        (model(json!({"api": "openai"})), "`api` has an unknown value"),
        (model(json!({"url": "http://127.0.0.1:9/v1/chat/completions"})), "give the base before it"),
        (model(json!({"key": "typed-in-key"})), "a credential is typed into the protocol"),
        (model(json!({"options": {"stream": true}})), "cannot ask for a `stream`"),
        (model(json!({"price": {"in": 1}})), "must have `input`"),
    ];
    for (more, words) in mistakes {
        Sandbox::new()
            .write("p.json", format!("{:#}", merged(base(), &more)))
            .campaign(&["check", "p.json"])
            .exits(2)
            .on_stderr(words);
    }
}

#[test]
fn a_missing_key_is_refused_before_anything_is_written() {
    let mut protocol = base();
    protocol["models"]["main"]["key"] = "${{ env.K }}".into();
    for sandbox in [Sandbox::new(), Sandbox::new().with_env("K", "")] {
        sandbox.write("p.json", &protocol).campaign(&["run", "p.json"]).exits(2).on_stderr("models.main.key");
        assert!(!sandbox.path("validation").exists());
    }
}

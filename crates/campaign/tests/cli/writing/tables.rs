//! Rows from tables, and from earlier replies.

use crate::support::*;

fn of_table(file: &str) -> Value {
    let rows = json!({"from": file, "name": "id", "types": {"amount": "number", "paid": "boolean"}});
    of_cases(json!([{"name": "r", "tool": "echo", "for_each": rows, "arguments": "${{ item }}"}]))
}

#[test]
fn a_table_as_a_spreadsheet_saves_it_gives_the_clean_result() {
    let saved = [
        ("t.csv", "id,amount,paid,note\n00123,1.5,true,\"a;b,\nc\"\n"),
        ("t.csv", "\u{feff}id,amount,paid,note\r\n\r\n00123,1.5,TRUE,\"a;b,\r\nc\"\r\n,,,\r\n"),
        ("t.CSV", "id;amount;paid;note;\n00123; 1.5 ;true;\"a;b,\nc\";"),
        ("t.csv", "sep=|\n\"id\"|amount |paid|note\r00123|1.5|true|\"a;b,\nc\""),
        ("t.csv", "id, amount, paid, note\n00123, 1.5, true,\"a;b,\nc\"\n"),
        ("t.tsv", "id\tamount\tpaid\tnote\n00123\t1.5\ttrue\t\"a;b,\nc\"\n"),
    ];
    for (file, text) in saved {
        let sandbox = Sandbox::new();
        let run = sandbox.write(file, text).run(&of_table(file), &[]);
        assert_eq!(
            run.passed().receipt("r_00123")["payload"],
            json!({"id": "00123", "amount": 1.5, "paid": true, "note": "a;b,\nc"}),
            "{text}"
        );
        assert_eq!(run.summary["receipt_count"], 1);
    }
}

#[test]
fn what_is_wrong_with_a_table_is_named() {
    let saved = [
        ("Prices\nid,amount,paid\na,1,true", "title"),
        ("Prices;;\nid;amount;paid\na;1;true", "title"),
        ("id;amount;paid\na;1,5;true", "decimal comma"),
        ("id,amount,paid\na,1,5,true", "decimal comma"),
        ("id,amount,paid\na,1,true\nA,2,true", "duplicate name"),
        ("id,amount,paid,note\na,1,true,\"open\nb,2,true,x", "never closed"),
        ("id,amount,amount\na,1,1", "twice"),
        ("id,amont,paid\na,1,true", "`amont`"),
        ("id,amount,paid\n", "no rows"),
    ];
    for (text, cause) in saved {
        Sandbox::new()
            .write("t.csv", text)
            .write("p.json", of_table("t.csv"))
            .campaign(&["check", "p.json"])
            .exits(2)
            .on_stderr(cause);
    }
}

#[test]
fn a_row_can_say_how_its_case_ends() {
    let rows = json!([{"tool": "echo", "ends": ""}, {"tool": "refuse", "ends": "rpc_error"}, {"tool": "echo", "ends": "rpc_error"}]);
    let case = json!({"name": "r", "tool": "${{ item.tool }}", "for_each": rows, "outcome": "${{ item.ends }}"});
    Sandbox::new().run(&of_cases(json!([case])), &[]).has("failed", &["case:r_3"]);
}

#[test]
fn rows_can_come_from_a_reply() {
    let secret = sha256(b"row");
    let sandbox = Sandbox::new().with_env("SECRET", &secret);
    let with = |ids: Value| {
        let each = json!({"name": "get", "tool": "echo", "for_each": "${{ cases.list.payload.ids }}", "when": "item != 0",
            "arguments": {"id": "${{ item }}"}, "expect": "payload.id == item && item != 2"});
        protocol(
            &[],
            json!({"secrets": {"env": ["SECRET"]}, "cases": [{"name": "list", "tool": "echo", "arguments": {"ids": ids}}, each]}),
        )
    };
    let run = sandbox.run(&with(json!([1, 2, 0, "${{ env.SECRET }}"])), &["--only", "get"]);
    run.has("failed", &["case:get_2"]).ended("get_3", "skipped").ended("get_4", "ok").on_stderr("row: 2");
    assert_eq!(sandbox.campaign(&["score", run.path(), "--json"]).json()["gate_details"], run.summary["gate_details"]);
    sandbox.run(&with(json!([])), &[]).has("failed", &["case:get"]).on_stderr("empty list");
    let lenient = json!([{"name": "a", "tool": "echo", "for_each": "${{ [] }}", "expect": "outcome != 'timeout'"}]);
    sandbox.run(&of_cases(lenient), &[]).has("failed", &["case:a"]);
    sandbox.run(&with(json!("1")), &[]).has("failed", &["case:get"]).on_stderr("not a list");
}

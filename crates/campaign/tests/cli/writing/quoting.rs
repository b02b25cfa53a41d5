//! A table is read as it was meant, or refused by line.

use crate::support::*;

fn protocol_of(for_each: Value) -> Value {
    of_cases(json!([{"name": "a", "tool": "echo", "for_each": for_each}]))
}

#[test]
fn quotes_reach_the_server_as_they_were_meant() {
    for (file, text, cells, warning) in [
        ("r.csv", "v\r\n\" \"\r\n\"\"\r\n\r\nx\r\n", json!([" ", "", "x"]), ""),
        ("r.csv", "n, v\n\"Ann\", \"Paris, FR\"\nBob, 5\" disk\n", json!(["Paris, FR", "5\" disk"]), ""),
        ("r.csv", "n,v\r1,\"a \"\"b\"\"\nc\" \r", json!(["a \"b\"\nc"]), ""),
        ("r.csv", "\"n\",\"v\"\n1,\"a\n2,b\n3,c\"\n", json!(["a\n2,b\n3,c"]), ""),
        ("r.csv", "n,v\n1,\"a\nb, c\"\n", json!(["a\nb, c"]), "line 2 makes one row of two lines"),
        ("r.tsv", "n\tv\n1\t\"Tide\" came when?\n2\t\"Hi\"\n", json!(["\"Tide\" came when?", "\"Hi\""]), ""),
        ("r.tsv", "n\tv\n1\t\"a\n2\tb\n3\tc\"\n", json!(["\"a", "b", "c\""]), ""),
        ("r.tsv", "n\tv\n1\t\"never closed\n", json!(["\"never closed"]), ""),
        ("r.tsv", "n\tv\n1\t\"a \"\"b\"\"\"\n2\t\"c\nd\"\n", json!(["a \"b\"", "c\nd"]), ""),
        ("r.tsv", "n\tv\n1\t\"Hi\"\n", json!(["Hi"]), "the quotes around a cell of line 2 are dropped"),
    ] {
        let run = Sandbox::new().write(file, text).run(&protocol_of(json!({"from": file})), &[]);
        let rows = read_json(run.folder.join("protocol-inputs/rows/a.json"));
        assert_eq!(rows.as_array().unwrap().iter().map(|row| row["v"].clone()).collect::<Value>(), cells, "{text:?}");
        assert_eq!(run.on_stderr(warning).stderr.contains("warning"), !warning.is_empty(), "{text:?}");
    }
}

#[test]
fn what_cannot_be_read_as_meant_is_refused_by_its_line() {
    for (file, text, cause) in [
        ("r.csv", "n,v\n1,\"two\nlines\"\n2,\"[{\"sku\":1}]\"\n", "line 4 opens a quote that ends before its cell"),
        ("r.csv", "n,v\n1,\"a\n2,b\n3,12\"\n", "line 2 opens a quote that makes one cell of 3 lines"),
        ("r.csv", "sep=;\nn;v\n1;\"a\n", "line 3 opens a quote that is never closed"),
        (
            "r.jsonl",
            "{\"v\": 1}\n{\"v\": NaN}\n",
            "JSON has no NaN, so write null or a text for it at line 2, column 7",
        ),
        ("r.json", "[{\"v\": -Infinity}]", "JSON has no Infinity"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(file, text).write("p.json", protocol_of(json!({"from": file})));
        sandbox.campaign(&["check", "p.json"]).exits(2).on_stderr(cause).never_says("the path starts");
    }
}

#[test]
fn a_number_is_read_as_people_write_it() {
    let protocol = protocol_of(json!({"from": "r.csv", "types": {"v": "number"}}));
    let sandbox = Sandbox::new();
    let run = sandbox.write("r.csv", "v\n.042\n-.5\n+3\n7.\n1E3\n").run(&protocol, &[]);
    let rows = read_json(run.folder.join("protocol-inputs/rows/a.json"));
    assert_eq!(
        Vec::from_iter(rows.as_array().unwrap().iter().map(|row| row["v"].as_f64().unwrap())),
        [0.042, -0.5, 3.0, 7.0, 1e3]
    );
    for cell in [".", "+-1", "007", "1.5.", "true"] {
        sandbox.write("r.csv", format!("v\n{cell}\n")).campaign(&["check", "p.json"]).exits(2).on_stderr("no number");
    }
}

#[test]
#[ignore = "needs the optimized build"]
fn rows_past_a_limit_are_refused_in_little_memory() {
    let header = Vec::from_iter((0..100).map(|number| format!("c{number}"))).join(",");
    for (file, text, cause) in [
        ("r.csv", header + &format!("\n1{}", ",1".repeat(99)).repeat(130_000), "12,000,000"),
        ("r.csv", "v\n".repeat(30_000_000), "1,000,000"),
        ("r.csv", "v\n".to_owned() + &"\"\",".repeat(20_000_000), "100,000"),
        ("r.jsonl", "{}\n".repeat(20_000_000), "1,000,000"),
        ("r.json", format!("[[{}1]]", "1,".repeat(30_000_000)), "12,000,000"),
    ] {
        let sandbox = Sandbox::optimized().with_prelude("ulimit -v 1000000;");
        sandbox.write(file, text).write("p.json", protocol_of(json!({"from": file})));
        sandbox.campaign(&["check", "p.json"]).exits(2).on_stderr(cause);
    }
}

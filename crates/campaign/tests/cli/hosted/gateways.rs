//! HTTP as it is behind gateways, load balancers and proxies.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::site::*;
use crate::support::*;

fn answering_calls(answer: impl Fn(&Visit) -> Vec<u8> + Send + Sync + 'static) -> Site {
    Site::new(move |visit| if visit.is_call() { answer(visit) } else { visit.plainly() })
}

fn run(site: &Site, server: Value, case: Value) -> Run {
    Sandbox::new().run(&site.protocol(server, case), &[])
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

#[test]
fn a_packed_body_is_unpacked_within_the_limit_or_its_encoding_is_named() {
    let site = answering_calls(|visit| {
        let arguments = &visit.message["params"]["arguments"];
        let reply =
            visit.tool_reply(json!({"v": "x".repeat(arguments["bytes"].as_u64().unwrap() as usize)})).to_string();
        let body = if arguments["packed"] == true { gzip(&reply) } else { reply.into_bytes() };
        page(
            200,
            &format!("content-type: application/json\r\ncontent-encoding: {}\r\n", arguments["as"].as_str().unwrap()),
            body,
        )
    });
    let call = |bytes: u64, packed: bool, name: &str| {
        run(
            &site,
            json!({"max_message_bytes": 50_000}),
            json!({"arguments": {"bytes": bytes, "packed": packed, "as": name}}),
        )
    };
    assert_eq!(call(3, true, "gzip").passed().receipt("a")["payload"]["v"], "xxx");
    call(1_000_000, true, "gzip").ended("a", "bad_reply").on_stderr("max_message_bytes");
    call(3, false, "gzip").exits(1).on_stderr("cannot be unpacked");
    let unknown = call(3, false, "zstd");
    unknown.ended("a", "bad_reply").on_stderr("zstd");
    assert!(unknown.text("run-events.jsonl").contains("xxx"));
}

#[test]
fn each_new_cookie_goes_back_after_the_users_own_and_is_a_secret() {
    let issued = AtomicUsize::new(0);
    let cookie = |number: usize| sha256(number.to_string().as_bytes())[..12].to_owned();
    let site = Site::new(move |visit| {
        if visit.method != "POST" {
            return visit.plainly();
        }
        let number = issued.fetch_add(1, SeqCst);
        if number > 0 && visit.header("cookie") != format!("own=1; route={}", cookie(number - 1)) {
            return page(404, "", "another node");
        }
        let set = format!("X\r\nset-cookie: route={}; Path=/\r\n", cookie(number));
        String::from_utf8(visit.plainly()).unwrap().replacen("X\r\n", &set, 1).into_bytes()
    });
    run(&site, json!({"headers": {"Cookie": "own=1"}}), json!({"repeat": 50}))
        .passed()
        .never_holds(&cookie(5))
        .never_holds(&cookie(50));
}

#[test]
fn only_events_of_the_type_message_are_replies_and_the_rest_is_kept() {
    let site = answering_calls(|visit| {
        let [draft, last] = ["draft", "last"].map(|word| visit.tool_reply(json!({"v": word})));
        events(&format!("event: preview\ndata: {draft}\n\ndata: {last}"))
    });
    let whole = run(&site, json!({}), json!({"expect": "payload.v == 'last'"}));
    assert!(whole.passed().text("run-events.jsonl").contains("draft"));

    let site = answering_calls(|visit| {
        events(&format!("data: {}", &visit.tool_reply(json!({"v": "half of it"})).to_string()[..80]))
    });
    let half = run(&site, json!({}), json!({}));
    assert!(half.ended("a", "server_exit").text("run-events.jsonl").contains("an unfinished event"));
}

#[test]
fn a_stream_is_resumed_through_failures_but_not_after_its_reply_or_without_an_id() {
    for (stream, outcome, resumed) in [
        ("id: 7\nretry: 1\ndata:\n\n", "ok", 3),
        ("id: 7\nretry: 1\ndata: [REPLY]\n\n", "ok", 0),
        ("id: 7\nretry: 1\ndata:\n\nid:\ndata:\n\n", "server_exit", 0),
    ] {
        let (reply, tries) = (std::sync::Mutex::new(String::new()), AtomicUsize::new(0));
        let site = Site::new(move |visit| {
            let mut reply = reply.lock().unwrap();
            if visit.is_call() {
                *reply = visit.tool_reply(json!({})).to_string();
                return events(&stream.replace("REPLY", &reply));
            }
            match (visit.header("last-event-id") == "7").then(|| tries.fetch_add(1, SeqCst)) {
                None => visit.plainly(),
                Some(0) => Vec::new(),
                Some(1) => page(503, "", ""),
                Some(_) => events(&format!("data: {reply}\n\n")),
            }
        });
        let mut protocol = site.protocol(json!({}), json!({}));
        protocol["cases"].as_array_mut().unwrap().push(json!({"sleep": 0.1}));
        Sandbox::new().run(&protocol, &[]).ended("a", outcome);
        assert_eq!(site.count(|visit| !visit.header("last-event-id").is_empty()), resumed, "{stream}");
    }
}

#[test]
fn a_proxy_is_named_and_can_be_turned_off() {
    let (site, proxy) = (Site::new(Visit::plainly), Site::new(|_| page(407, "", "")));
    let behind = |name: &str, url: &str| Sandbox::new().with_env(name, url);
    let protocol = site.protocol(json!({}), json!({}));
    behind("HTTP_PROXY", &proxy.origin)
        .run(&protocol, &[])
        .exits(4)
        .on_stderr(&format!("the proxy {} answered HTTP 407", proxy.origin));
    let seen = proxy.count(|_| true);
    behind("HTTP_PROXY", &proxy.origin).with_env("NO_PROXY", "*").run(&protocol, &[]).passed();
    assert_eq!(proxy.count(|_| true), seen);

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let socks = format!("socks5://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    behind("ALL_PROXY", &socks).run(&protocol, &[]).exits(4).on_stderr(&format!("the proxy {socks}"));
}

#[test]
fn a_session_that_is_forgotten_at_once_is_named() {
    let site = Site::new(|visit| match visit.message["method"] == "initialize" {
        true => {
            String::from_utf8(visit.plainly()).unwrap().replacen("X\r\n", "X\r\nmcp-session-id: 1\r\n", 1).into_bytes()
        }
        false => page(404, "", ""),
    });
    run(&site, json!({}), json!({})).exits(4).on_stderr("404").never_says("stdout");
}

#[test]
fn mirrored_headers_are_whole_numbers_and_follow_the_newest_schema() {
    let lists = AtomicUsize::new(0);
    let site = Site::new(move |visit| {
        let tool = |name: &str, header: &str| json!({"name": name, "inputSchema": {"type": "object", "properties": {"n": {"type": "integer", "x-mcp-header": header}}}});
        let complete = |result| {
            document(
                200,
                &visit.reply(merged(json!({"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}), &result)),
            )
        };
        match visit.message["method"].as_str().unwrap() {
            "server/discover" => complete(json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})),
            "tools/list" => complete(
                json!({"tools": [tool("first", "N"), tool("t", if lists.fetch_add(1, SeqCst) < 2 { "Old" } else { "N" })]}),
            ),
            _ if visit.header("mcp-param-n") == "42" => complete(json!({"content": []})),
            _ => document(
                400,
                &json!({"jsonrpc": "2.0", "id": visit.message["id"], "error": {"code": -32020, "message": "no"}}),
            ),
        }
    });
    let on_start = json!({"on_start": [{"tool": "first", "arguments": {"n": 42}}]});
    let receipt = run(&site, on_start, json!({"arguments": {"n": "${{ 21 * 2.0 }}"}})).passed().receipt("a");
    assert_eq!(
        (receipt["request_ids"].as_array().unwrap().len(), receipt["retries"].as_array().unwrap().len()),
        (2, 1)
    );
    run(&site, json!({}), json!({"arguments": {"n": 1}})).ended("a", "rpc_error");
    assert_eq!(site.count(|visit| visit.header("mcp-param-n") == "1"), 2);
}

//! What `serve` says to each request, in the era that the request is of.

use anyhow::{Context, Result, bail};
use campaign_course::ALL_LISTS;
use campaign_course::handshake::LEGACY;
use campaign_course::session::{MODERN, UNSUPPORTED_VERSION, VERSION_KEY};
use campaign_evidence::{Catalog, FullReceipt, StoredRun, TrialReader, layout};
use campaign_json::did_you_mean;
use campaign_wire::Reply;
use serde_json::{Value, json};

use super::replies::Replies;

pub struct Playback {
    catalog: Value,
    replies: Replies,
}

impl Playback {
    /// `server` is one of the protocol's `servers`.
    pub fn of(run: &StoredRun, server: Option<&str>) -> Result<Playback> {
        let protocol = campaign_protocol::load::stored(run)?;
        if let Some(name) = server.filter(|name| protocol.server_id(name).is_none()) {
            bail!("the run has no server `{name}`; {}", did_you_mean(name, protocol.server_names()));
        }
        let server = server.or(protocol.server_name(0));
        let catalog = run.json(&server.map_or(layout::CATALOG.to_owned(), layout::catalog_of));
        let catalog = catalog.ok().context("the run's server never came up, so there is nothing to serve")?;

        let mut receipts = Vec::new();
        let mut add = |receipt: FullReceipt| {
            let is_ours = |call: &&FullReceipt| call.added.get(FullReceipt::SERVER).and_then(Value::as_str) == server;
            receipts.extend(receipt.calls().into_iter().filter(is_ours).map(|call| call.base.clone()));
        };
        for (seq, path) in run.receipt_files()? {
            let receipt = run.full_receipt(seq, &path)?;
            match receipt.trial() {
                Some(_) => {
                    TrialReader::open(run, &receipt.case)?.receipts().try_for_each(|trial| trial.map(&mut add))?
                }
                None => add(receipt),
            }
        }
        // Receipts are numbered as they end, and equal requests are answered in the order in which they were made.
        receipts.sort_by(|a, b| a.started_at.cmp(&b.started_at));
        let mut replies = Replies::default();
        receipts.into_iter().for_each(|receipt| replies.add(receipt));
        Ok(Playback { catalog, replies })
    }

    pub fn answer(&mut self, method: &str, params: &Value) -> Reply {
        let version = params["_meta"].get(VERSION_KEY);
        if let Some(version) = version.filter(|version| *version != MODERN) {
            let data = json!({"supported": ([&[MODERN][..], &LEGACY].concat()), "requested": version});
            return Reply::Error(
                json!({"code": UNSUPPORTED_VERSION, "message": "Unsupported protocol version", "data": data}),
            );
        }
        match self.housekeeping(method, params).map_or_else(|| self.replies.take(method, params), Reply::Result) {
            Reply::Result(result) if version.is_some() => Reply::Result(in_modern_form(method, result)),
            reply => reply,
        }
    }

    /// The greeting and the lists, as far as the catalog has them.
    fn housekeeping(&self, method: &str, params: &Value) -> Option<Value> {
        let catalog = &self.catalog;
        let text = |key: &str| catalog[key].as_str().unwrap_or_default();
        let info = json!({"name": text("server_name"), "version": text("server_version")});
        let capabilities = catalog["capabilities"]
            .as_object()
            .cloned()
            .unwrap_or_else(|| [("tools".to_owned(), json!({}))].into_iter().collect());
        Some(match method {
            "initialize" => {
                let version =
                    LEGACY.into_iter().find(|version| params["protocolVersion"] == *version).unwrap_or(LEGACY[0]);
                json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": info})
            }
            "server/discover" => json!({
                "supportedVersions": [MODERN], "capabilities": capabilities, "_meta": {"io.modelcontextprotocol/serverInfo": info},
            }),
            "ping" | "logging/setLevel" => json!({}),
            "tools/list" if catalog[Catalog::TOOLS_LISTED] == false => return None,
            _ => {
                let list = ALL_LISTS.iter().find(|list| list.method == method)?;
                json!({list.page_key: catalog.get(list.catalog_key)?})
            }
        })
    }
}

/// Adds what 2026-07-28 demands of a result, where one of the old era lacks it.
fn in_modern_form(method: &str, mut result: Value) -> Value {
    let Some(members) = result.as_object_mut() else { return result };
    members.entry("resultType").or_insert_with(|| "complete".into());
    if campaign_course::CACHEABLE.contains(&method) {
        members.entry("ttlMs").or_insert_with(|| 0.into());
        members.entry("cacheScope").or_insert_with(|| "private".into());
    }
    result
}

//! One request to a model's API.

use std::path::Path;

use campaign_evidence::http::HttpFailure;
use campaign_evidence::models::ModelEnding;
use chrono::{DateTime, Utc};
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap};

use super::endpoint::{Endpoint, EndpointError, cause_of};

impl Endpoint {
    /// A proxy could read the key of a plain request, so only one that is encrypted and leaves this machine takes one.
    pub fn of_model(
        url: &str,
        headers: &[(String, String)],
        ca_file: Option<&Path>,
    ) -> Result<Endpoint, EndpointError> {
        let is_local = |url: &Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let may_use_proxy = Url::parse(url).is_ok_and(|url| url.scheme() == "https" && !is_local(&url));
        Endpoint::new(url, headers, ca_file, !may_use_proxy)
    }

    /// Posts JSON to `path` below the URL, whose query stays. It sets no limit on the time.
    pub fn ask_model(&self, path: &str, body: String) -> impl Future<Output = ModelEnding> + Send + use<> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{path}", self.url.path().trim_end_matches('/')));
        let request =
            self.client.post(url).header(CONTENT_TYPE, "application/json").headers(self.headers.clone()).body(body);
        let endpoint = self.clone();
        async move {
            let mut response = match request.send().await.map_err(|error| endpoint.failure_of(error)) {
                Ok(response) => response,
                Err(HttpFailure::Unreached { why }) => return ModelEnding::Unreached { why },
                Err(HttpFailure::Lost { why }) => return ModelEnding::Lost { why },
                Err(other) => return ModelEnding::Lost { why: format!("{other:?}") },
            };
            let (status, retry_after) = (response.status().as_u16(), retry_after(response.headers()));
            let mut body = Vec::new();
            loop {
                match response.chunk().await {
                    Ok(Some(chunk)) if body.len() + chunk.len() > ModelEnding::MAX_BYTES => {
                        return ModelEnding::TooLong;
                    }
                    Ok(Some(chunk)) => body.extend_from_slice(&chunk),
                    Ok(None) => {
                        return ModelEnding::Response {
                            status,
                            retry_after,
                            body: String::from_utf8_lossy(&body).into_owned(),
                        };
                    }
                    Err(error) => return ModelEnding::Lost { why: cause_of(error) },
                }
            }
        }
    }
}

/// In seconds.
fn retry_after(headers: &HeaderMap) -> Option<f64> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let number =
        |name: &str| text(name)?.trim().parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    let until_date = || {
        let date = DateTime::parse_from_rfc2822(text("retry-after")?).ok()?;
        Some((date.to_utc() - Utc::now()).num_milliseconds().max(0) as f64 / 1000.0)
    };
    number("retry-after-ms")
        .map(|milliseconds| milliseconds / 1000.0)
        .or_else(|| number("retry-after"))
        .or_else(until_date)
}

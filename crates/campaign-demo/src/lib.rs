//! A small, real MCP server, so that a first run needs nothing but `campaign` itself.

mod tools;

use std::io;
use std::path::Path;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use crate::tools::Workspace;

struct Demo(Workspace);

impl ServerHandler for Demo {
    fn get_info(&self) -> ServerConfig {
        let info = Implementation::new("campaign-demo", env!("CARGO_PKG_VERSION"));
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build()).with_server_info(info)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools: Vec<Tool> = serde_json::from_value(tools::catalog())
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let result = match self.0.call(&request.name, &arguments) {
            None => return Err(ErrorData::invalid_params(format!("unknown tool {}", request.name), None)),
            Some(Ok(payload)) => CallToolResult::structured(payload),
            Some(Err(tools::Error::BadArgument(why))) => {
                CallToolResult::structured_error(json!({"success": false, "error": why}))
            }
            Some(Err(refused @ tools::Error::Syntax(_))) => CallToolResult::structured(
                json!({"success": false, "verification": "failed", "error": refused.to_string()}),
            ),
            Some(Err(refused)) => CallToolResult::structured(json!({"success": false, "error": refused.to_string()})),
        };
        Ok(result.into())
    }
}

/// Serves on stdin and stdout until stdin closes. The tools touch nothing outside `workspace`.
pub fn serve(workspace: &Path) -> io::Result<()> {
    let demo = Demo(Workspace::open(workspace)?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        // A client that leaves before its first request is no fault of the server's.
        let Ok(service) = demo.serve(rmcp::transport::stdio()).await else { return Ok(()) };
        service.waiting().await.map(drop).map_err(io::Error::other)
    });
    runtime.shutdown_background();
    served
}

//! The seam between rmcp and the [`Link`].

use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{CustomResult, JsonRpcMessage, RequestId, ServerResult};
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::Traffic;
use crate::link::{Delivery, Link};

pub struct RecordingTransport {
    pub link: Arc<Link>,
    pub deliveries: UnboundedReceiver<Delivery>,
}

pub fn number(id: &RequestId) -> u64 {
    match id {
        RequestId::Number(number) => number.unsigned_abs(),
        RequestId::String(_) => u64::MAX,
    }
}

impl Transport<RoleClient> for RecordingTransport {
    type Error = serde_json::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        // The link itself cancels and answers, at the moment that it decides to, so that the transcript's order is true.
        let JsonRpcMessage::Request(request) = &message else { return std::future::ready(Ok(())) };
        let id = number(&request.id);
        let mut state = self.link.state();
        state.awaited.insert(id);
        state.next_id = id + 1;
        drop(state);
        std::future::ready(serde_json::to_vec(&message).map(|line| self.link.write(line, Traffic::Essential)))
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        let (id, ending) = self.deliveries.recv().await?;
        Some(JsonRpcMessage::response(
            ServerResult::CustomResult(CustomResult(ending)),
            RequestId::Number(id.cast_signed()),
        ))
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }
}

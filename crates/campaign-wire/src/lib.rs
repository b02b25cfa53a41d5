//! What a server's output means. The runner reads live output with this crate and the verifier reads transcripts with
//! it, so the two cannot disagree.

mod events;
mod lines;
mod message;
mod payload;

pub use events::{SseEvent, SseReader};
pub use lines::{Frame, LineReader};
pub use message::{Line, Message, Reply, is_reply_to, json_rpc_error, read_line, salvage_id};
#[doc(hidden)]
pub use payload::blocks_beside_the_payload;
pub use payload::{
    Decode, first_released_payload_of, is_tool_error, joined_text, joined_text_with_resources, payload_of,
};

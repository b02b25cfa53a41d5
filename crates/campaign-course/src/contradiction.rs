/// Something was observed that cannot have happened at that point of the run.
#[derive(Debug, thiserror::Error)]
pub enum Contradiction {
    #[error("nothing in the run calls for it at this point")]
    Unprompted,
    #[error("the protocol calls for another message here: {expected}")]
    OtherMessage { expected: String },
    #[error("no deadline had passed by then")]
    EarlyTimer,
    #[error("it is timed before what it answers")]
    TooEarly,
    #[error("it is not the call that the protocol describes")]
    OtherCall,
    #[error("it is not the request that follows from the protocol and the earlier replies")]
    OtherRequest,
    #[error("it does not have the protocol's models, or is of a later request builder")]
    OtherModels,
    #[error("it does not have the protocol's servers")]
    OtherServers,
    #[error("it is of another format than run.json says")]
    OtherFormat,
    #[error("its start time cannot be read")]
    NoStartTime,
    #[error("its --only {0} matches no case of the protocol")]
    NoSuchCase(String),
}

use thiserror::Error;

/// The aggregator asks what no honest one would. The member has sent nothing, and is as it was.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Misconduct {
    #[error("the roster {0}")]
    Roster(&'static str),
    #[error("the roster has slot {0}, whose device the client config does not pin")]
    Unpinned(u32),
    #[error("this device has already been in that round, or in a later one")]
    OldRound,
    #[error("it asks for a stage twice, or out of order")]
    OutOfOrder,
    #[error("a list does not fit the roster, or leaves this device out")]
    WrongList,
    #[error("only {found} members are left, and the round needs {threshold}")]
    TooFew { found: usize, threshold: usize },
    #[error("the uploaders are not those whom this device and enough others have signed")]
    SplitView,
    #[error("the share from member {0} was not made for this round, this view and this device")]
    WrongShare(usize),
}

/// Why a round that went through all its stages has no totals.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Unopened {
    #[error(
        "a secret of the member at position {0} is lost, through its own wrong shares or those of others"
    )]
    Shares(usize),
    #[error("the sum is spoiled: a client sent what no honest one would")]
    Spoiled,
}

/// What a member did that no honest one would. An honest aggregator bars it for that.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Fault {
    #[error("its commitments are not those of one shared secret")]
    Commitments,
    #[error("it sent an envelope that does not hold the share that it committed to")]
    Envelope,
    #[error("it complained of an envelope that is right")]
    FalseComplaint,
    #[error(
        "it and another member committed to different numbers for their pair, and it did not complain"
    )]
    Pair,
    #[error("its stand-in for the dropouts does not match its shares of their keys")]
    StandIn,
    #[error("it revealed a wrong share")]
    RevealedShare,
}

//! The links at the top of each page.

/// One server's links.
pub struct Menu {
    /// Those of the whole server. The first is its operator's home.
    pub server: &'static [Item],
    /// Those within a population. Their paths follow `/populations/NAME`.
    pub population: &'static [Item],
}

/// One link.
pub struct Item {
    /// Its text.
    pub label: &'static str,
    /// Where it leads.
    pub path: &'static str,
    /// Who is shown it. This only spares others a refusal: the server checks each call itself.
    pub need: Need,
}

/// The token that a page needs.
#[derive(Clone, Copy)]
pub enum Need {
    /// Any of the population's tokens, or the operator's.
    AnyToken,
    /// The population's admin token, or the operator's.
    Admin,
    /// The operator's token.
    Operator,
}

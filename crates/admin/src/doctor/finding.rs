//! The outcome of each check.

use serde::Serialize;

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Nothing is wrong.
    Ok,
    /// It works for now, and needs attention.
    Warning,
    /// It does not work.
    Failure,
}

/// What one check found.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// What was checked, such as `aggregator's certificate`.
    pub subject: String,
    /// How it came out.
    pub verdict: Verdict,
    /// What was seen.
    pub text: String,
    /// What to do, or empty if nothing is wrong.
    pub remedy: String,
}

#[derive(Default)]
pub(super) struct Findings(pub(super) Vec<Finding>);

/// A check that awaits its verdict.
pub(super) struct Check<'a> {
    findings: &'a mut Findings,
    subject: String,
}

impl Findings {
    pub(super) fn about(&mut self, subject: impl Into<String>) -> Check<'_> {
        Check { findings: self, subject: subject.into() }
    }
}

impl Check<'_> {
    pub(super) fn pass(self, text: impl Into<String>) {
        self.end(Verdict::Ok, text.into(), String::new());
    }

    pub(super) fn warn(self, text: impl Into<String>, remedy: impl Into<String>) {
        self.end(Verdict::Warning, text.into(), remedy.into());
    }

    pub(super) fn fail(self, text: impl Into<String>, remedy: impl Into<String>) {
        self.end(Verdict::Failure, text.into(), remedy.into());
    }

    /// For a call that failed in a way that no check expects.
    pub(super) fn broke(self, error: &anyhow::Error) {
        self.fail(format!("{error:#}"), "Look the reason up in docs/reasons.md.");
    }

    fn end(self, verdict: Verdict, text: String, remedy: String) {
        self.findings.0.push(Finding { subject: self.subject, verdict, text, remedy });
    }
}

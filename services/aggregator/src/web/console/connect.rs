//! How an app reports to a population, with each SDK.

use std::collections::BTreeMap;

use axum::extract::Path;
use heli_api::Admission;
use heli_console::{Answer, Visitor};
use heli_task::{Definition, Domain, Name};
use maud::html;

use super::client;

/// Enough to show the pattern.
const MOST_COLUMNS_SHOWN: usize = 6;

/// One SDK's code for a recorder.
struct Snippet {
    platform: &'static str,
    start: &'static str,
    /// What comes before and after the arguments of the call that records a value.
    set: [&'static str; 2],
    /// How it writes `false`.
    no: &'static str,
    /// The characters that its strings escape, besides quotes and backslashes.
    special: &'static str,
}

const SNIPPETS: [Snippet; 5] = [
    Snippet {
        platform: "Web",
        start: "import { open } from \"./heli/index.js\";\n\n\
                const heli = await open(await (await fetch(\"client-config.json\")).text());\n\
                const recorder = await heli.recorder();",
        set: ["recorder.set(", ");"],
        no: "false",
        special: "",
    },
    Snippet {
        platform: "Android",
        start: "val recorder = heli.Client(context, config).recorder()\n\
                lifecycleScope.launch { repeatOnLifecycle(Lifecycle.State.STARTED) { recorder.run() } }",
        set: ["recorder.set(", ")"],
        no: "false",
        special: "$",
    },
    Snippet {
        platform: "iOS",
        start: "let recorder = try Heli.Client(config: config).recorder()\n\
                let reporting = Task { try await recorder.run() }",
        set: ["try await recorder.set(", ")"],
        no: "false",
        special: "",
    },
    Snippet {
        platform: "Rust",
        start: "let client = heli_sdk::Client::open(include_str!(\"client-config.json\"), \"heli-state\").await?;\n\
                let recorder = client.recorder().await?;",
        set: ["recorder.set(", ").await?;"],
        no: "false",
        special: "",
    },
    Snippet {
        platform: "Python",
        start: "import heli\n\nrecorder = heli.Client(\"client-config.json\", \"heli-state\").recorder()",
        set: ["recorder.set(", ")"],
        no: "False",
        special: "",
    },
];

pub(super) async fn show(visitor: Visitor, Path(name): Path<Name>) -> Answer {
    let admin = client(&visitor, &name);
    let population = admin.descriptor().await?;
    let tasks = admin.live_tasks().await?;
    let columns = recorded_columns(&tasks);
    let mut command = format!("heli population client-config --population {name}");
    // Without a budget, an app answers only the tasks that it pins.
    if population.budget.is_some() && !columns.is_empty() {
        let names = Vec::from_iter(columns.keys().copied()).join(",");
        command += &format!(" --columns={}", shlex::try_quote(&names).map_err(anyhow::Error::new)?);
    }
    let main = html! {
        section.card {
            h2 { "1. Make the client config" }
            p { "It names the servers and their keys. Build it into the app, and never fetch it from the aggregator." }
            pre tabindex="0" { (command) " > client-config.json" }
        }
        section.card {
            h2 { "2. Record values" }
            p { "A recorder keeps each period's values on the device, and reports them after the period." }
            @if columns.is_empty() { p.note { "Once there is a scheduled task, the code below shows its columns." } }
            @if population.admission != Admission::Open {
                p.note { "Devices of this population join with a credential, so also give the client the user's token." }
            }
            @for (place, snippet) in SNIPPETS.iter().enumerate() {
                details name="platform" open[place == 0] { summary { (snippet.platform) } pre tabindex="0" { (snippet.code(&columns)) } }
            }
            p.note { "A web page can report only from an origin that you allow, with " code { "heli population put " (name) " --allow-origin ORIGIN" } "." }
        }
    };
    Ok(visitor.page(Some(&name), "Connect an app", &main))
}

/// The columns of the tasks that a recorder reports to.
fn recorded_columns(tasks: &[Definition]) -> BTreeMap<&str, &Domain> {
    let recorded = tasks.iter().filter(|task| task.check_fetchable().is_ok());
    let columns = recorded.filter_map(|task| task.metrics().ok()).flat_map(|plan| plan.columns());
    columns.map(|column| (column.name.as_str(), &column.domain)).collect()
}

impl Snippet {
    fn code(&self, columns: &BTreeMap<&str, &Domain>) -> String {
        let [before, after] = self.set;
        let mut code = format!("{}\n", self.start);
        for (name, domain) in columns.iter().take(MOST_COLUMNS_SHOWN) {
            let value = match domain {
                Domain::Flag => self.no.into(),
                Domain::Category(all) | Domain::CategoryAndNumber(all) => {
                    self.string(all.first().map_or("", String::as_str))
                }
                Domain::Number => "1".into(),
                Domain::Vector(_) => continue,
            };
            code += &format!("\n{before}{}, {value}{after}", self.string(name));
        }
        code
    }

    /// A literal for `text`, so that a name cannot become code when it is pasted.
    fn string(&self, text: &str) -> String {
        let mut literal = String::from('"');
        for character in text.chars() {
            if "\"\\".contains(character) || self.special.contains(character) {
                literal.push('\\');
            }
            literal.push(character);
        }
        literal + "\""
    }
}

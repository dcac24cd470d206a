use std::path::PathBuf;
use std::time::Instant;

use heli_api::Header;
use heli_crypto::{Digest, Report, ShareSecret, verify_batch};
use heli_task::{Definition, Name, Task};
use rand::thread_rng;

use crate::input::read_task;
use crate::output::{count, counted, print, table};
use crate::settings::Settings;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Validate a task file, and show what a report costs. It needs no cluster
    Check {
        /// A task file, in TOML
        file: PathBuf,
    },
    /// Store a task at the aggregator. It can never be changed
    Create {
        /// A task file, in TOML
        file: PathBuf,
    },
    /// List the population's tasks
    List,
    /// Stop a task's intake for good. Its open rounds close by themselves, and its results stay
    End {
        /// The task's name
        name: Name,
    },
    /// Print a stored task as a task file
    Show {
        /// The task's name
        name: Name,
    },
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        match self {
            Self::Check { file } => check(read_task(&file)?),
            Self::Create { file } => {
                let (definition, admin) = (read_task(&file)?, settings.admin()?);
                admin.create_task(&definition).await?;
                print(format_args!(
                    "Task {} is in population {}.",
                    definition.name(),
                    admin.population()?
                ))
            }
            Self::List => list(&settings.admin()?.tasks(None).await?),
            Self::End { name } => {
                settings.admin()?.end_task(&name).await?;
                print(format_args!("Task {name} has ended."))
            }
            Self::Show { name } => print(settings.admin()?.task(&name).await?.to_toml().trim_end()),
        }
    }
}

fn list(tasks: &[(Definition, bool)]) -> anyhow::Result<()> {
    let row = |(task, has_ended): &(Definition, bool)| {
        [
            task.name().to_string(),
            if *has_ended { "ended".into() } else { task.schedule().to_string() },
            task.circuit().wire_count().to_string(),
            count(task.policy().min_participants.into()),
            f64::from(task.policy().max_dropout).to_string(),
        ]
    };
    print(table(
        ["task", "schedule", "wires", "min_participants", "max_dropout"],
        &[2, 3, 4],
        tasks.iter().map(row),
    ))
}

fn check(definition: Definition) -> anyhow::Result<()> {
    let columns =
        definition.columns().iter().map(|column| [column.name.clone(), column.domain.to_string()]);
    print(format_args!(
        "Task {} is valid.\n\n{}\n",
        definition.name(),
        table(["column", "values"], &[], columns)
    ))?;

    let task = Task::new(&Digest([0; 32]), definition);
    let header = Header { task: task.digest(), slot: 0, round: "2000-01-01".parse()? };
    let (client_ms, aggregator_ms) = measure(&task, &header.round)?;
    print(format_args!(
        "A report has {} and {} bytes. On this machine it takes {client_ms:.2} ms to make, and {aggregator_ms:.3} ms to verify.\n\
         Results are exact, with no noise, so comparing rounds can reveal a value that does not change.",
        counted(task.definition().circuit().wire_count() as u64, "wire"),
        count(header.sealed_len(&task) as u64)
    ))
}

/// Milliseconds to prove, and to verify in a batch, over as many reports as take a moment.
fn measure(task: &Task, round: &Name) -> anyhow::Result<(f64, f64)> {
    let (circuit, rng) = (task.definition().circuit(), &mut thread_rng());
    let witness = circuit.assign(&vec![0; task.definition().columns().len()])?;
    let key = ShareSecret::new(&rand::random()).share(0);
    let (reports, commitment) =
        ((8192 / circuit.wire_count()).clamp(2, 256), key.commit().encode());
    let per_report = |start: Instant| start.elapsed().as_secs_f64() * 1e3 / reports as f64;

    let start = Instant::now();
    let bodies: Vec<_> =
        (0..reports).map(|_| task.round(round).encrypt(&key, 0, &witness, rng)).collect();
    let client_ms = per_report(start);

    let (start, round) = (Instant::now(), task.round(round));
    let decoded = bodies
        .iter()
        .map(|body| Report::decode(&round, 0, &commitment, body))
        .collect::<Result<_, _>>()?;
    verify_batch(&round, decoded, rng).into_iter().try_for_each(|verdict| verdict.map(drop))?;
    Ok((client_ms, per_report(start)))
}

//! What is small crosses to Python as JSON, and vectors as bytes.

use std::mem;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use heli_admin::{Admin, Collector, Profile, RoundChoice, Selection, round_json};
use heli_api::proto::Stage;
use heli_stats::RoundResult;
use heli_task::{Definition, NewDefinition};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use serde_json::{Value, json};

use crate::errors::{ConfigError, of_analyst};
use crate::runtime::Runtime;

#[pyclass(frozen, module = "heli._native")]
pub(crate) struct Analyst {
    admin: Admin,
    runtime: Runtime,
}

/// A result's JSON, that of its rows, and a vector's mean and sum as little-endian words.
type Parts<'py> =
    (String, String, Option<Bound<'py, PyByteArray>>, Option<Bound<'py, PyByteArray>>);

#[pymethods]
impl Analyst {
    #[new]
    fn new(
        py: Python<'_>,
        config: PathBuf,
        population: Option<&str>,
        results_token: Option<String>,
        collector_key: Option<PathBuf>,
    ) -> PyResult<Self> {
        let open = async {
            let mut profile = Profile::load(&config)
                .with_context(|| format!("cannot read {}", config.display()))?;
            profile.population = population.map(str::parse).transpose()?.or(profile.population);
            profile.aggregator.results_token = results_token.or(profile.aggregator.results_token);
            let mut admin = Admin::new(profile)?;
            if let Some(path) = collector_key {
                let read = || Collector::from_text(&heli_api::read_settings_file(&path)?);
                admin.collector =
                    Some(read().with_context(|| format!("cannot read {}", path.display()))?);
            }
            anyhow::Ok(admin)
        };
        let runtime = Runtime::current()?;
        let admin =
            runtime.wait(py, open)?.map_err(|error| ConfigError::new_err(format!("{error:#}")))?;
        Ok(Self { admin, runtime })
    }

    /// Returns its name.
    fn create_task(&self, py: Python<'_>, text: &str, is_json: bool) -> PyResult<String> {
        let definition = if is_json {
            serde_json::from_str(text)
                .map(|NewDefinition(definition)| definition)
                .map_err(|error| ConfigError::new_err(error.to_string()))?
        } else {
            Definition::from_toml(text).map_err(|error| ConfigError::new_err(error.to_string()))?
        };
        self.wait(py, self.admin.create_task(&definition))?;
        Ok(definition.name().to_string())
    }

    fn tasks(&self, py: Python<'_>) -> PyResult<String> {
        let tasks = self.wait(py, self.admin.tasks(None))?;
        Ok(Value::from_iter(tasks.iter().map(|(task, ended)| json!([task, ended]))).to_string())
    }

    fn end_task(&self, py: Python<'_>, task: &str) -> PyResult<()> {
        self.wait(py, async { self.admin.end_task(&task.parse()?).await })
    }

    fn client_config(
        &self,
        py: Python<'_>,
        columns: Vec<String>,
        members: Vec<String>,
        allow_remote_trial: bool,
    ) -> PyResult<String> {
        self.wait(py, async {
            let tasks =
                if columns.is_empty() { self.admin.live_tasks().await? } else { Vec::new() };
            let members = members.iter().map(|key| key.parse()).collect::<Result<_, _>>()?;
            Ok(self
                .admin
                .config_for_app(tasks, columns, members, allow_remote_trial)
                .await?
                .to_json())
        })
    }

    fn rounds(&self, py: Python<'_>, task: &str) -> PyResult<String> {
        let rounds = self.wait(py, async { self.admin.rounds(&task.parse()?).await })?;
        Ok(Value::from_iter(rounds.iter().map(round_json)).to_string())
    }

    fn round(&self, py: Python<'_>, task: &str, round: &str) -> PyResult<String> {
        self.wait(py, async {
            Ok(round_json(&self.admin.round(&task.parse()?, &round.parse()?).await?).to_string())
        })
    }

    /// Waits at most `timeout` for its result.
    fn close_round(
        &self,
        py: Python<'_>,
        task: &str,
        round: &str,
        timeout: f64,
        early: bool,
    ) -> PyResult<()> {
        let patience = Duration::try_from_secs_f64(timeout.max(0.0)).unwrap_or(Duration::MAX);
        self.wait(py, async {
            let task = task.parse()?;
            let round = round.parse()?;
            self.admin.close_round_at(&task, &round, early).await?;
            let published =
                tokio::time::timeout(patience, self.admin.await_published(&task, &round, |_| {}))
                    .await;
            published.unwrap_or(Ok(()))
        })
    }

    fn end_stage(
        &self,
        py: Python<'_>,
        task: &str,
        round: &str,
        stage: &str,
    ) -> PyResult<Option<String>> {
        let stage = Stage::from_str_name(&format!("STAGE_{}", stage.to_uppercase()));
        let stage = stage.ok_or_else(|| {
            ConfigError::new_err(
                "a stage is gather, share, check_shares, upload, check_seeds, sign or reveal",
            )
        })?;
        self.wait(py, async {
            Ok(self.admin.end_stage(&task.parse()?, &round.parse()?, stage).await?.map(Stage::name))
        })
    }

    fn abandon_round(&self, py: Python<'_>, task: &str, round: &str) -> PyResult<()> {
        self.wait(py, async { self.admin.abandon_round(&task.parse()?, &round.parse()?).await })
    }

    fn result<'py>(
        &self,
        py: Python<'py>,
        task: &str,
        round: Option<&str>,
    ) -> PyResult<Parts<'py>> {
        let result = async {
            self.admin.result(&task.parse()?, round.map(str::parse).transpose()?.as_ref()).await
        };
        Ok(parts(py, self.wait(py, result)?))
    }

    fn results<'py>(
        &self,
        py: Python<'py>,
        task: &str,
        last: Option<usize>,
    ) -> PyResult<Vec<Parts<'py>>> {
        let results = self.wait(py, async {
            self.admin.results(&task.parse()?, last.unwrap_or(usize::MAX)).await
        })?;
        Ok(results.into_iter().map(|result| parts(py, result)).collect())
    }

    fn roll_ups<'py>(
        &self,
        py: Python<'py>,
        task: &str,
        last: Option<NonZeroUsize>,
        days: (Option<String>, Option<String>),
        by: Option<&str>,
    ) -> PyResult<Vec<Parts<'py>>> {
        let choice = round_choice(last, days)?;
        let by = by.map(str::parse).transpose().map_err(invalid)?;
        let results =
            self.wait(py, async { self.admin.roll_ups(&task.parse()?, choice, by).await })?;
        Ok(results.into_iter().map(|result| parts(py, result)).collect())
    }

    fn compare_groups(
        &self,
        py: Python<'_>,
        task: &str,
        groups: (String, String),
        last: Option<NonZeroUsize>,
        days: (Option<String>, Option<String>),
    ) -> PyResult<String> {
        let choice = round_choice(last, days)?;
        self.wait(py, async {
            let compared =
                self.admin.compare_groups(&task.parse()?, choice, [&groups.0, &groups.1]).await?;
            Ok(serde_json::to_string(&compared)?)
        })
    }

    fn compare_periods(
        &self,
        py: Python<'_>,
        task: &str,
        baseline: &str,
        variant: &str,
    ) -> PyResult<String> {
        self.wait(py, async {
            let compared = self.admin.compare_periods(&task.parse()?, [baseline, variant]).await?;
            Ok(serde_json::to_string(&compared)?)
        })
    }

    fn query(
        &self,
        py: Python<'_>,
        task: &str,
        windows: (u64, u64),
        filter: String,
        group_by: Vec<String>,
        is_total: bool,
    ) -> PyResult<String> {
        self.wait(py, async {
            let task = self.admin.stream_task(&task.parse()?).await?;
            let selection = Selection { filter, group_by, is_total };
            Ok(serde_json::to_string(
                &self.admin.query(&task, windows.0..=windows.1, &selection).await?,
            )?)
        })
    }

    fn series(&self, py: Python<'_>, task: &str) -> PyResult<String> {
        self.wait(py, async {
            let task = self.admin.stream_task(&task.parse()?).await?;
            Ok(serde_json::to_string(&self.admin.series(&task, usize::MAX).await?)?)
        })
    }

    fn trial_credential(
        &self,
        subject: &str,
        audience: &str,
        weight: NonZeroU32,
    ) -> PyResult<String> {
        let issuer = self.admin.profile.trial_issuer.as_ref();
        let issuer =
            issuer.ok_or_else(|| ConfigError::new_err("the config has no [trial_issuer]"))?;
        Ok(issuer.weighted_credential(subject, audience, weight))
    }
}

impl Analyst {
    fn wait<T: Send>(
        &self,
        py: Python<'_>,
        work: impl Future<Output = anyhow::Result<T>> + Send,
    ) -> PyResult<T> {
        self.runtime.wait(py, work)?.map_err(of_analyst)
    }
}

/// `days` are the first and the last day.
fn round_choice(
    last: Option<NonZeroUsize>,
    days: (Option<String>, Option<String>),
) -> PyResult<RoundChoice> {
    let day = |text: Option<String>| text.map(|text| text.parse()).transpose().map_err(invalid);
    Ok(RoundChoice { last, from: day(days.0)?, to: day(days.1)? })
}

fn invalid(error: anyhow::Error) -> PyErr {
    ConfigError::new_err(error.to_string())
}

fn parts(py: Python<'_>, mut result: RoundResult) -> Parts<'_> {
    // The long lists go as bytes, and the rest of a vector stays in the JSON.
    let vector = result.vector.as_mut().map(|own| (mem::take(&mut own.mean), own.sum.take()));
    let words = |words: Vec<[u8; 8]>| PyByteArray::new(py, words.as_flattened());
    let mean = vector
        .as_ref()
        .map(|(mean, _)| words(mean.iter().map(|mean| mean.to_le_bytes()).collect()));
    let sum = vector
        .and_then(|(_, sum)| sum)
        .map(|sum| words(sum.into_iter().map(u64::to_le_bytes).collect()));
    let rows = Vec::from_iter(result.rows(str::to_owned));
    let [result, rows] = [serde_json::to_string(&result), serde_json::to_string(&rows)]
        .map(|json| json.expect("JSON can hold every result"));
    (result, rows, mean, sum)
}

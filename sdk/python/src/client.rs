use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use heli_api::ClientConfig;
use heli_sdk::{Error, Progress, Submission, Values, Vector};
use heli_task::{CohortPlan, Domain};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::prelude::*;
use tokio::task::spawn_blocking;

use crate::errors::{ConfigError, of_client};
use crate::recorder::Recorder;
use crate::runtime::Runtime;
use crate::values::{Row, values_of};

/// The fields of `Answers`, in order.
type AnswerFields = (Vec<String>, Vec<String>, Vec<(String, String)>, usize);

#[pyclass(frozen, module = "heli._native")]
pub(crate) struct Client {
    client: heli_sdk::Client,
    config: Arc<ClientConfig>,
    runtime: Runtime,
}

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python<'_>, config: &str, state: Option<PathBuf>, retry_for: f64) -> PyResult<Self> {
        let patience = Duration::try_from_secs_f64(retry_for);
        let patience = patience
            .map_err(|_| ConfigError::new_err("retry_for must be a number of seconds from 0"))?;
        let runtime = Runtime::current()?;
        let client =
            runtime.wait(py, heli_sdk::Client::open(config, state.clone().unwrap_or_default()))?;
        let client = client.map_err(|error| of_client(py, error))?.retry_for(patience);
        let config = ClientConfig::from_json(config)
            .map_err(|error| ConfigError::new_err(error.to_string()))?;
        Ok(Self {
            client: if state.is_some() { client } else { client.temporary_device() },
            config: config.into(),
            runtime,
        })
    }

    fn join(&self, py: Python<'_>) -> PyResult<()> {
        self.wait(py, self.client.join())
    }

    fn register(&self, py: Python<'_>, credential: Py<PyAny>) -> PyResult<()> {
        let credential = Arc::new(credential);
        // On a thread of its own, so that the callback may itself call Heli.
        let ask = |audience: String| {
            let credential = credential.clone();
            let call = move || {
                Python::attach(|py| credential.call1(py, (audience,))?.extract::<String>(py))
            };
            async { spawn_blocking(call).await.map_err(std::io::Error::from)? }
        };
        self.wait(py, self.client.register(ask))
    }

    fn takes_vectors(&self, task: &str) -> bool {
        self.config.task(task).is_some_and(|task| task.kind().common().vector_encoding().is_some())
    }

    fn has_task(&self, task: &str) -> bool {
        self.config.task(task).is_some()
    }

    /// Returns whether it is a repeat.
    fn submit(&self, py: Python<'_>, task: &str, round: Option<&str>, row: Row) -> PyResult<bool> {
        let values = self.values(task, row);
        let submission = match round {
            Some(round) => self.wait(py, self.client.submit(task, round, &values)),
            None => self.wait(py, self.client.submit_scheduled(task, &values)),
        };
        Ok(submission? == Submission::Repeat)
    }

    /// Returns the tasks that were answered, those over the budget, those refused, and how many reports are unsent.
    fn answer(&self, py: Python<'_>, row: Row) -> PyResult<AnswerFields> {
        let answers = self.wait(py, self.client.answer(&values_of(row, &[])))?;
        Ok((answers.answered, answers.over_budget, answers.refused, answers.unsent))
    }

    fn recorder(&self, py: Python<'_>, is_test: bool) -> PyResult<Recorder> {
        let recorder = if is_test {
            self.wait(py, self.client.test_recorder())?
        } else {
            self.wait(py, self.client.recorder())?
        };
        Ok(Recorder { recorder, runtime: self.runtime })
    }

    fn set_consent(&self, py: Python<'_>, is_given: bool) -> PyResult<()> {
        self.wait(py, self.client.set_consent(is_given))
    }

    fn has_consent(&self, py: Python<'_>) -> PyResult<bool> {
        self.wait(py, self.client.has_consent())
    }

    /// Returns the epsilon spent, the budget's epsilon, its delta, and its period in seconds.
    fn spent(&self, py: Python<'_>) -> PyResult<Option<(f64, f64, f64, u64)>> {
        let spent = self.wait(py, self.client.spent())?;
        Ok(spent.map(|spent| {
            (spent.epsilon, spent.budget_epsilon, spent.delta, spent.period.as_secs())
        }))
    }

    /// Also returns how many values were clipped.
    fn submit_vector(
        &self,
        py: Python<'_>,
        task: &str,
        round: Option<&str>,
        values: &Bound<'_, PyAny>,
        weight: u32,
    ) -> PyResult<(bool, usize)> {
        let vector = vector(py, values, weight)?;
        let outcome = match round {
            Some(round) => self.wait(py, self.client.submit_vector(task, round, vector)),
            None => self.wait(py, self.client.submit_vector_scheduled(task, vector)),
        }?;
        Ok((outcome.submission == Submission::Repeat, outcome.clipped))
    }

    fn has_cohorts(&self, task: &str) -> bool {
        self.config.task(task).is_some_and(|task| task.of_kind::<CohortPlan>().is_ok())
    }

    /// Returns the progress, and how many values were clipped.
    fn advance(
        &self,
        py: Python<'_>,
        task: &str,
        round: Option<&str>,
        values: Option<&Bound<'_, PyAny>>,
        weight: u32,
    ) -> PyResult<(&'static str, usize)> {
        let vector = values.map(|values| vector(py, values, weight)).transpose()?;
        let step = self.wait(py, self.client.advance(task, round, vector))?;
        let progress = match step.progress {
            Progress::Done => "done",
            Progress::NeedsVector => "needs-vector",
            _ => "waiting",
        };
        Ok((progress, step.clipped))
    }

    fn member_key(&self, py: Python<'_>) -> PyResult<String> {
        self.wait(py, self.client.member_key())
    }

    fn prepare(&self, py: Python<'_>, task: &str) -> PyResult<()> {
        self.wait(py, self.client.prepare(task))
    }

    fn start_stream(
        &self,
        py: Python<'_>,
        task: &str,
        row: Row,
        first_tick: Option<u64>,
    ) -> PyResult<()> {
        self.wait(py, self.client.start_stream(task, &self.values(task, row), first_tick))
    }

    /// Returns how many were skipped, and how many were late.
    fn send_reading(&self, py: Python<'_>, task: &str, value: u64) -> PyResult<(usize, usize)> {
        self.wait(py, self.client.send_reading(task, value)).map(|sent| (sent.skipped, sent.late))
    }

    fn send_readings(
        &self,
        py: Python<'_>,
        task: &str,
        readings: Vec<(u64, u64)>,
    ) -> PyResult<(usize, usize)> {
        self.wait(py, self.client.send_readings(task, readings))
            .map(|sent| (sent.skipped, sent.late))
    }

    fn record_reading(&self, py: Python<'_>, task: &str, amount: u64) -> PyResult<()> {
        self.wait(py, self.client.record_reading(task, amount))
    }

    fn send_ticks(&self, py: Python<'_>, task: &str) -> PyResult<(usize, usize)> {
        self.wait(py, self.client.send_ticks(task)).map(|sent| (sent.skipped, sent.late))
    }

    fn flush(&self, py: Python<'_>) -> PyResult<usize> {
        self.wait(py, self.client.flush())
    }

    fn commit(&self, py: Python<'_>, task: &str, records: HashMap<String, Row>) -> PyResult<()> {
        let records =
            Vec::from_iter(records.into_iter().map(|(name, row)| (name, self.values(task, row))));
        self.wait(py, self.client.commit(task, records))
    }

    fn receipts(&self, py: Python<'_>, task: &str) -> PyResult<Vec<Receipt>> {
        Ok(self.wait(py, self.client.receipts(task))?.into_iter().map(Receipt).collect())
    }

    fn check_counted(&self, py: Python<'_>, receipt: &Receipt) -> PyResult<()> {
        self.wait(py, self.client.check_counted(&receipt.0))
    }
}

impl Client {
    fn wait<T: Send>(
        &self,
        py: Python<'_>,
        work: impl Future<Output = Result<T, Error>> + Send,
    ) -> PyResult<T> {
        self.runtime.wait(py, work)?.map_err(|error| of_client(py, error))
    }

    fn values(&self, task: &str, row: Row) -> Values {
        let columns = self.config.task(task).map(|task| task.kind().common().named_columns());
        let flags = Vec::from_iter(
            columns
                .iter()
                .flatten()
                .filter(|column| column.domain == Domain::Flag)
                .map(|column| &column.name),
        );
        values_of(row, &flags)
    }
}

/// Joins buffers that all have single precision, or all double. This is the one copy of a model,
/// which lets other threads change the arrays while it is encrypted.
fn vector(py: Python<'_>, parts: &Bound<'_, PyAny>, weight: u32) -> PyResult<Vector> {
    let vector = match parts.extract::<Vec<PyBuffer<f32>>>() {
        Ok(single) => Vector::from(joined(py, &single)?),
        Err(_) => Vector::new(joined(py, &parts.extract::<Vec<PyBuffer<f64>>>()?)?),
    };
    Ok(vector.weighted(weight))
}

/// The values of all `parts` in a row, each part in C order.
fn joined<F: Element + Default>(py: Python<'_>, parts: &[PyBuffer<F>]) -> PyResult<Vec<F>> {
    let mut values = vec![F::default(); parts.iter().map(|part| part.item_count()).sum()];
    let mut start = 0;
    for part in parts {
        part.copy_to_slice(py, &mut values[start..][..part.item_count()])?;
        start += part.item_count();
    }
    Ok(values)
}

/// The aggregator's signed word that it has accepted one report.
#[pyclass(frozen, module = "heli")]
pub(crate) struct Receipt(heli_sdk::Receipt);

#[pymethods]
impl Receipt {
    /// The name of the report's round.
    #[getter]
    fn round(&self) -> &str {
        self.0.round()
    }

    fn __bytes__(&self) -> Vec<u8> {
        self.0.to_bytes()
    }
}

//! The JSON API, which only reads. `openapi.json` describes it.

mod request;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use heli_admin::{round_json, with_missed};
use heli_console::{Problem, file};
use heli_stats::RoundResult;
use heli_task::Definition;
use serde_json::{Value, json};

use self::request::{Call, Failure};
use super::selection::Grouping;

type Answer = Result<Response, Failure>;

pub(super) fn routes() -> Router {
    let task = "/v1/populations/{population}/tasks/{task}";
    Router::new()
        .route("/v1/openapi.json", file("application/json", include_str!("openapi.json")))
        .route("/v1/populations/{population}/tasks", get(tasks))
        .route(&format!("{task}/rounds"), get(rounds))
        .route(&format!("{task}/results"), get(results))
        .route(&format!("{task}/results/{{round}}"), get(result))
        .route(&format!("{task}/figures"), get(figures))
        .route(&format!("{task}/comparison"), get(comparison))
        .fallback(async || {
            Failure(Problem::new(
                StatusCode::NOT_FOUND,
                "there is no such path; see /api/v1/openapi.json",
            ))
        })
}

async fn tasks(call: Call) -> Answer {
    call.allow_only(&[])?;
    let describe = |(task, has_ended): (Definition, bool)| json!({ "task": task.name(), "version": task.version(), "ended": has_ended, "definition": task.to_toml() });
    Ok(Json(Value::from_iter(call.admin.tasks(None).await?.into_iter().map(describe)))
        .into_response())
}

async fn rounds(call: Call) -> Answer {
    call.allow_only(&["before"])?;
    let rounds = with_missed(call.admin.page_of_rounds(call.task()?, call.before.as_ref()).await?);
    Ok(Json(Value::from_iter(rounds.iter().map(round_json))).into_response())
}

async fn result(call: Call) -> Answer {
    call.allow_only(&[])?;
    Ok(Json(call.admin.result(call.task()?, call.path.round.as_ref()).await?).into_response())
}

async fn results(call: Call) -> Answer {
    Ok(Json(chosen_results(&call).await?).into_response())
}

async fn figures(call: Call) -> Answer {
    let results = chosen_results(&call).await?;
    let rows = Vec::from_iter(results.iter().flat_map(|result| result.rows(str::to_owned)));
    Ok(Json(rows).into_response())
}

async fn comparison(call: Call) -> Answer {
    call.allow_only(&["between", "baseline", "variant", "last", "from", "to"])?;
    Ok(Json(call.selection.compare(&call.admin, call.task()?).await?).into_response())
}

async fn chosen_results(call: &Call) -> Result<Vec<RoundResult>, Problem> {
    call.allow_only(&["last", "from", "to", "by"])?;
    let grouping = call.selection.grouping()?.unwrap_or(Grouping::Round);
    let choice = call.selection.choice()?;
    let rounds = call.admin.published(call.task()?, choice).await?;
    let mut results = grouping.results(&rounds)?;
    if grouping == Grouping::Round {
        call.admin.attach_gaps(&mut results, &rounds, choice).await?;
    }
    Ok(results)
}

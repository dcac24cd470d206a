//! `TaskService`: what a task's owner can do and see.

use std::sync::Arc;

use heli_api::proto::task_service_server::TaskService;
use heli_api::proto::*;
use heli_api::{name, optional_name};
use heli_service::{Error, Node, Population};
use tonic::{Request, Response, Status};

use crate::closer::Closer;
use crate::tasks::{StoredTask, Tasks};
use crate::{rounds, status};

pub(crate) struct Owner {
    pub(crate) node: Arc<Node>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) closer: Arc<Closer>,
}

#[tonic::async_trait]
impl TaskService for Owner {
    async fn create_task(
        &self,
        request: Request<CreateTaskRequest>,
    ) -> Result<Response<CreateTaskResponse>, Status> {
        let population = self.population(&request, &request.get_ref().population).await?;
        let task = population.descriptor.task_from_toml(&request.get_ref().definition)?;
        let task = Some(self.tasks.create(&population, &task).await?);
        Ok(Response::new(CreateTaskResponse { task }))
    }

    async fn list_tasks(
        &self,
        request: Request<ListTasksRequest>,
    ) -> Result<Response<ListTasksResponse>, Status> {
        let ListTasksRequest { population, task } = request.get_ref();
        let population = self.population(&request, population).await?;
        let tasks = self.tasks.list(&population, optional_name("task", task)?.as_ref()).await?;
        Ok(Response::new(ListTasksResponse { tasks }))
    }

    async fn list_rounds(
        &self,
        request: Request<ListRoundsRequest>,
    ) -> Result<Response<ListRoundsResponse>, Status> {
        let ListRoundsRequest { population, task, round, before } = request.get_ref();
        let task = self.task(&request, population, task).await?;
        let (only, before) = (optional_name("round", round)?, optional_name("before", before)?);
        let rounds = status::list(&self.node.pool, &task, only, before).await?;
        Ok(Response::new(ListRoundsResponse { rounds }))
    }

    async fn close_round(
        &self,
        request: Request<CloseRoundRequest>,
    ) -> Result<Response<CloseRoundResponse>, Status> {
        let CloseRoundRequest { population, task, round } = request.get_ref();
        let (task, name) = (self.task(&request, population, task).await?, name("round", round)?);
        let round = rounds::find(&self.node.pool, &task, &name).await.map_err(Error::from)?;
        rounds::freeze(&self.node.pool, &task, round.ok_or_else(|| rounds::unknown(&name))?.id)
            .await?;
        self.closer.wake();
        Ok(Response::new(CloseRoundResponse {}))
    }

    async fn get_result(
        &self,
        request: Request<GetResultRequest>,
    ) -> Result<Response<GetResultResponse>, Status> {
        let GetResultRequest { population, task, round } = request.get_ref();
        let task = self.task(&request, population, task).await?;
        Ok(Response::new(
            status::result(&self.node.pool, &task, optional_name("round", round)?).await?,
        ))
    }
}

impl Owner {
    /// Every call passes through here, which checks its token.
    async fn population<T>(
        &self,
        request: &Request<T>,
        population: &str,
    ) -> Result<Arc<Population>, Error> {
        self.node.require_operator(request)?;
        self.node.populations.by_name(&name("population", population)?).await
    }

    async fn task<T>(
        &self,
        request: &Request<T>,
        population: &str,
        task: &str,
    ) -> Result<Arc<StoredTask>, Error> {
        let population = self.population(request, population).await?;
        self.tasks.by_name(&population, &name("task", task)?).await
    }
}

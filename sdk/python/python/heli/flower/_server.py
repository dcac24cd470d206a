"""The server's side, for each of Flower's two APIs."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, cast

from flwr.app import (
    ArrayRecord,
    ConfigRecord,
    Context,
    Message,
    MessageType,
    MetricRecord,
    RecordDict,
)
from flwr.common import Code, FitRes, Status
from flwr.compat.common.recorddict_compat import arrayrecord_to_parameters, fitres_to_recorddict
from flwr.server import LegacyContext
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, Key
from flwr.server.workflow.default_workflows import default_fit_workflow
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from heli import Analyst
from heli.flower._model import with_types_of
from heli.flower._rounds import Mean, Rounds
from heli.flower._strategies import check_strategy
from heli.flower._vector import Evaluation

_log = logging.getLogger("heli")


class HeliStrategy(Strategy):
    """Wraps a strategy that needs only the weighted mean of the updates, such as FedAvg or FedAdam.

    Every reply that `strategy` sees holds that mean. A round that is too small changes nothing.
    `metrics` and `evaluation` must be the same as the nodes'. Without `evaluation`, no node is
    asked to evaluate. `timeout` is how many seconds to wait for a cohort's nodes in each stage but
    the upload. A strategy with an `aggregate_train` of your own needs `needs_only_the_mean`.
    """

    def __init__(
        self,
        strategy: Strategy,
        analyst: Analyst,
        task: str,
        *,
        metrics: Mapping[str, float] | None = None,
        evaluation: Evaluation | None = None,
        timeout: float | None = 60,
        needs_only_the_mean: bool = False,
    ) -> None:
        check_strategy(strategy, needs_only_the_mean)
        self._strategy = strategy
        self._training = Rounds(analyst, task, MessageType.TRAIN, metrics, timeout)
        self._evaluation = None
        if evaluation is not None:
            kind = MessageType.EVALUATE
            self._evaluation = Rounds(analyst, evaluation.task, kind, evaluation.metrics, timeout)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = self._strategy.configure_train(server_round, arrays, config, grid)
        return self._training.begin(server_round, messages, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        mean = self._training.finish(replies)
        if mean is None:
            return None, None
        arrays, metrics = self._strategy.aggregate_train(server_round, self._replies_with(mean))
        return None if arrays is None else with_types_of(mean.model, arrays), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = list(self._strategy.configure_evaluate(server_round, arrays, config, grid))
        if self._evaluation is not None:
            return self._evaluation.begin(server_round, messages, grid)
        if messages and server_round == 1:
            _log.warning("No node will evaluate, since HeliStrategy was given no `evaluation`")
        return []

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        mean = None if self._evaluation is None else self._evaluation.finish(replies)
        if mean is None:
            return None
        return self._strategy.aggregate_evaluate(server_round, self._replies_with(mean))

    def summary(self) -> None:
        self._strategy.summary()

    def _replies_with(self, mean: Mean) -> list[Message]:
        """The replies as if each node had sent the mean."""
        inner = getattr(self._strategy, "strategy", self._strategy)
        for reply, share in _with_weights(mean.replies):
            weight = {getattr(inner, "weighted_by_key", "num-examples"): share}
            reply.content = RecordDict({"metrics": MetricRecord({**mean.metrics, **weight})})
            if mean.model:
                reply.content[getattr(inner, "arrayrecord_key", "arrays")] = ArrayRecord(
                    dict(mean.model)
                )
        return mean.replies + mean.errors


class HeliWorkflow:
    """The `fit_workflow` of a `DefaultWorkflow`, in place of `SecAggPlusWorkflow`.

    `timeout` is how many seconds to wait for the nodes. The rest is as for `HeliStrategy`.
    """

    def __init__(
        self,
        analyst: Analyst,
        task: str,
        *,
        metrics: Mapping[str, float] | None = None,
        timeout: float | None = None,
        needs_only_the_mean: bool = False,
    ) -> None:
        self._rounds = Rounds(analyst, task, MessageType.TRAIN, metrics, timeout)
        self._timeout = timeout
        self._needs_only_the_mean = needs_only_the_mean

    def __call__(self, grid: Grid, context: Context) -> None:
        check_strategy(cast(LegacyContext, context).strategy, self._needs_only_the_mean)
        server_round = cast(
            int, context.state.config_records[MAIN_CONFIGS_RECORD][Key.CURRENT_ROUND]
        )

        def exchange(messages: Iterable[Message], **_: Any) -> list[Message]:
            messages = self._rounds.begin(server_round, messages, grid)
            mean = self._rounds.finish(grid.send_and_receive(messages, timeout=self._timeout))
            return [] if mean is None else _fit_results_with(mean)

        default_fit_workflow(cast(Grid, _Detour(grid, exchange)), context)


def _fit_results_with(mean: Mean) -> list[Message]:
    """The replies as if each NumPyClient had sent the mean."""
    parameters = arrayrecord_to_parameters(mean.model, keep_input=True)
    for reply, weight in _with_weights(mean.replies):
        result = FitRes(Status(Code.OK, "Success"), parameters, weight, {**mean.metrics})
        reply.content = fitres_to_recorddict(result, keep_input=True)
    return mean.replies + mean.errors


def _with_weights(replies: list[Message]) -> list[tuple[Message, int]]:
    """The first reply gets all the weight, so that a strategy's own average changes nothing.

    With equal weights, the legacy FedAvg would round each whole number's share down to zero.
    """
    return [(reply, int(reply is replies[0])) for reply in replies]


class _Detour:
    """A grid with another `send_and_receive`, so that Flower's own workflow does all the rest."""

    def __init__(self, grid: Grid, send_and_receive: object) -> None:
        self._grid = grid
        self.send_and_receive = send_and_receive

    def __getattr__(self, name: str) -> Any:
        return getattr(self._grid, name)

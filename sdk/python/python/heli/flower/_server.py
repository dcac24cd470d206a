from collections.abc import Iterable
from typing import Any, cast

from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, Key
from flwr.server.workflow.default_workflows import default_fit_workflow
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from heli import Analyst
from heli.flower._rounds import Rounds


class HeliStrategy(Strategy):
    """Wraps a strategy that needs only the weighted mean of the updates, such as FedAvg or FedAdam.

    Every reply that `strategy` sees holds that mean. A round that is too small changes nothing.
    `timeout` is how many seconds to wait for a cohort's nodes in each stage but training.
    """

    def __init__(
        self, strategy: Strategy, analyst: Analyst, task: str, *, timeout: float | None = 60
    ) -> None:
        self._strategy, self._rounds = strategy, Rounds(analyst, task, timeout)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = self._strategy.configure_train(server_round, arrays, config, grid)
        return self._rounds.begin(server_round, messages, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        opened = self._rounds.finish(replies)
        if opened is None:
            return None, None
        return self._strategy.aggregate_train(server_round, opened)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self._strategy.configure_evaluate(server_round, arrays, config, grid)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        return self._strategy.aggregate_evaluate(server_round, replies)

    def summary(self) -> None:
        self._strategy.summary()


class HeliWorkflow:
    """The `fit_workflow` of a `DefaultWorkflow`, in place of `SecAggPlusWorkflow`.

    `timeout` is how many seconds to wait for the nodes.
    """

    def __init__(self, analyst: Analyst, task: str, *, timeout: float | None = None) -> None:
        self._rounds, self._timeout = Rounds(analyst, task, timeout), timeout

    def __call__(self, grid: Grid, context: Context) -> None:
        server_round = cast(
            int, context.state.config_records[MAIN_CONFIGS_RECORD][Key.CURRENT_ROUND]
        )

        def exchange(messages: Iterable[Message], **_: Any) -> list[Message]:
            messages = self._rounds.begin(server_round, messages, grid)
            return self._rounds.finish(grid.send_and_receive(messages, timeout=self._timeout)) or []

        default_fit_workflow(cast(Grid, _Detour(grid, exchange)), context)


class _Detour:
    """A grid with another `send_and_receive`, so that Flower's own workflow does all the rest."""

    def __init__(self, grid: Grid, send_and_receive: object) -> None:
        self._grid, self.send_and_receive = grid, send_and_receive

    def __getattr__(self, name: str) -> Any:
        return getattr(self._grid, name)

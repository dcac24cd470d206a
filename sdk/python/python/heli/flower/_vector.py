"""What a node's vector holds: its change to the model, its metrics, and how much was clipped."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heli import ConfigError, InvalidValues
from heli.flower._limits import Limit, limit_of
from heli.flower._model import Model, size_of, write_difference


@dataclass(frozen=True)
class Evaluation:
    """A second vector task, which sums the nodes' metrics of evaluation.

    `metrics` has the largest magnitude of each. The task's `length` is their number, plus one.
    """

    task: str
    metrics: Mapping[str, float]


def checked_bounds(metrics: Mapping[str, float] | None) -> dict[str, float]:
    """The bound of each declared metric, in order of name."""
    bounds = dict(sorted((metrics or {}).items()))
    for name, bound in bounds.items():
        if not isinstance(bound, Real) or not 0 < bound < math.inf:
            raise ConfigError(f"the metric {name!r} needs a bound above zero, such as 10.0")
    return {name: float(bound) for name, bound in bounds.items()}


class Layout:
    """Where each part lies in the vectors of one task, for one model."""

    def __init__(self, task: Mapping[str, Any], model: Model, bounds: Mapping[str, float]) -> None:
        self._model = model
        self._bounds = bounds
        self._precision = np.result_type(np.float32, *{array.dtype for array in model.values()})
        if self._precision not in (np.float32, np.float64):
            raise InvalidValues("a model must have real numbers of at most double precision")
        self._model_end = size_of(model)
        self._metrics_end = self._model_end + len(bounds)
        self._length = int(task.get("vector", {}).get("length", 0))
        self._limit: Limit = limit_of(task, self._model_end, self._metrics_end)
        if self._length not in (self._metrics_end, self._metrics_end + 1):
            raise ConfigError(
                f"task {task['name']} needs length = {self._metrics_end + 1}: {self._model_end} "
                f"for the model, {len(bounds)} for metrics, and 1 to count clipped values"
            )

    def pack(self, trained: Model, metrics: Mapping[str, object]) -> NDArray[np.floating]:
        """One node's vector. Each metric is scaled so that its bound is the most that it may be."""
        vector = np.zeros(self._length, self._precision)
        write_difference(trained, self._model, vector[: self._model_end])
        for place, (name, bound) in enumerate(self._bounds.items(), self._model_end):
            value = metrics.get(name)
            if not isinstance(value, Real):
                raise InvalidValues(f"the reply needs one number for the metric {name!r}")
            vector[place] = float(value) / bound * self._limit.metric_scale
        self._limit.apply(vector)
        return vector

    def blank(self) -> NDArray[np.floating]:
        """The vector of a node that has no update. It counts as clipped."""
        vector = np.zeros(self._length)
        vector[self._metrics_end :] = self._limit.metric_scale
        return vector

    def difference_in(self, mean: NDArray[np.floating]) -> NDArray[np.floating]:
        """The nodes' mean change to the model."""
        return mean[: self._model_end]

    def metrics_in(self, mean: NDArray[np.floating]) -> dict[str, float]:
        """The nodes' mean of each metric."""
        shares = mean[self._model_end :] / self._limit.metric_scale
        declared = zip(self._bounds.items(), shares, strict=False)
        metrics = {name: float(share) * bound for (name, bound), share in declared}
        if self._length > self._metrics_end:
            metrics.update(self._limit.clipping_metric(float(shares[-1])))
        return metrics

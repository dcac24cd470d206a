"""How a node keeps its vector to its task's `clip` or `norm`, and tells how much that changed."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from heli import ConfigError

CLIPPED_VALUES = "clipped-values"
"""With a `clip`, the metric with the mean number of a node's values that were past their bounds."""
CLIPPED_NODES = "clipped-nodes"
"""With a `norm`, the metric with the share of nodes that had to scale down or clip something."""

_METRICS_SHARE = 0.1
"""How much of a squared `norm` is set aside for the values after a model's."""


class ClipLimit:
    """Each value has the same range. The SDK clips to it."""

    def __init__(self, vector: Mapping[str, Any], metrics_end: int) -> None:
        self.metric_scale = float(vector["clip"])
        self._steps_from_zero = 2 ** (int(vector["bits"]) - 1) - 1
        self._metrics_end = metrics_end

    def apply(self, vector: NDArray[np.floating]) -> None:
        """Counts the values that will be clipped, in the last place if the vector has it."""
        clip = self.metric_scale
        if vector.size == self._metrics_end or not (vector.min() < -clip or vector.max() > clip):
            return
        share = np.count_nonzero(np.abs(vector) > clip) / self._metrics_end
        # It is rounded up to one of the task's steps, so that a single clipped value shows.
        vector[-1] = clip * math.ceil(share * self._steps_from_zero) / self._steps_from_zero

    def clipping_metric(self, mean_share: float) -> dict[str, float]:
        return {CLIPPED_VALUES: mean_share * self._metrics_end}


class NormLimit:
    """The update and the metrics have a part of the norm each.

    The SDK would scale a long vector down as a whole, and so shrink its metrics with its update.
    """

    def __init__(self, vector: Mapping[str, Any], model_end: int, metrics_end: int) -> None:
        norm = float(vector["norm"])
        others = int(vector["length"]) - model_end
        share = 1.0 if model_end == 0 else _METRICS_SHARE if others > 0 else 0.0
        # Just within the norm, so that rounding to single precision cannot cross it.
        norm *= 1 - 1e-6
        self.metric_scale = norm * math.sqrt(share / others) if others > 0 else norm
        self._update_norm = norm * math.sqrt(1 - share)
        self._model_end = model_end
        self._metrics_end = metrics_end

    def apply(self, vector: NDArray[np.floating]) -> None:
        """Scales the update down and clips the metrics. Any last place says whether it did."""
        if not np.isfinite(vector).all():
            return  # The SDK refuses it, and names the value.
        update = vector[: self._model_end]
        metrics = vector[self._model_end : self._metrics_end]
        norm = math.sqrt(np.einsum("i,i->", update, update, dtype=np.float64))
        is_clipped = norm > self._update_norm or np.any(np.abs(metrics) > self.metric_scale)
        if norm > self._update_norm:
            update *= self._update_norm / norm
        np.clip(metrics, -self.metric_scale, self.metric_scale, out=metrics)
        vector[self._metrics_end :] = self.metric_scale * is_clipped

    def clipping_metric(self, mean_share: float) -> dict[str, float]:
        return {CLIPPED_NODES: min(max(mean_share, 0.0), 1.0)}


Limit: TypeAlias = ClipLimit | NormLimit


def limit_of(task: Mapping[str, Any], model_end: int, metrics_end: int) -> Limit:
    """The limit of a task whose vectors have a model and then metrics, up to these places."""
    vector = task.get("vector", {})
    if "norm" in vector:
        return NormLimit(vector, model_end, metrics_end)
    if "clip" in vector:
        return ClipLimit(vector, metrics_end)
    raise ConfigError(f"task {task['name']} needs a [vector] with a `norm` or a `clip`")

"""Heli in place of Flower's SecAgg+. Updates go to the aggregator, and Flower sees their mean."""

from heli.flower._deployment import analyst_from_environment, node_client
from heli.flower._mod import HeliMod
from heli.flower._server import HeliStrategy, HeliWorkflow
from heli.flower._vector import Evaluation

__all__ = [
    "Evaluation",
    "HeliMod",
    "HeliStrategy",
    "HeliWorkflow",
    "analyst_from_environment",
    "node_client",
]

"""Heli in place of Flower's SecAgg+. Updates go to the aggregator, and Flower sees their mean."""

from heli.flower._mod import HeliMod
from heli.flower._server import HeliStrategy, HeliWorkflow

__all__ = ["HeliMod", "HeliStrategy", "HeliWorkflow"]

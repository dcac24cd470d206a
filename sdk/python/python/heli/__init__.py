"""Private aggregation: an owner learns sums over many devices, and no one learns a device's own."""

from heli._analyst import Analyst
from heli._arrays import unflatten, unflatten_like
from heli._client import Answers, Client, Spent, Step, StreamSubmission, Submission
from heli._cluster import LocalCluster, local_cluster
from heli._native import Receipt
from heli._recorder import Preview, Recorder
from heli.errors import (
    ConfigError,
    CredentialError,
    Deferred,
    HeliError,
    InvalidValues,
    NoConsent,
    NotRegistered,
    OverBudget,
    ProtocolError,
    Refused,
    RoundFailed,
    StateError,
)

__all__ = [
    "Analyst",
    "Answers",
    "Client",
    "ConfigError",
    "CredentialError",
    "Deferred",
    "HeliError",
    "InvalidValues",
    "LocalCluster",
    "NoConsent",
    "NotRegistered",
    "OverBudget",
    "Preview",
    "ProtocolError",
    "Receipt",
    "Recorder",
    "Refused",
    "RoundFailed",
    "Spent",
    "StateError",
    "Step",
    "StreamSubmission",
    "Submission",
    "local_cluster",
    "unflatten",
    "unflatten_like",
]

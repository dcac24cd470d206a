"""Tells the strategies that need only the mean from those that need each node's own update."""

from heli import ConfigError

# Flower's own classes, in both of its APIs.
_OF_THE_MEAN = {
    "DifferentialPrivacyClientSideFixedClipping",
    "DifferentialPrivacyFixedClippingBase",
    "FaultTolerantFedAvg",
    "FedAdagrad",
    "FedAdam",
    "FedAvg",
    "FedAvgM",
    "FedOpt",
    "FedProx",
    "FedYogi",
    "Strategy",
}


def check_strategy(strategy: object, needs_only_the_mean: bool) -> None:
    """Refuses a strategy that would silently turn into FedAvg, since all its replies are alike."""
    for kind in type(strategy).__mro__:
        if kind.__module__.partition(".")[0] == "flwr":
            if kind.__name__ not in _OF_THE_MEAN:
                raise ConfigError(
                    f"{kind.__name__} needs each node's own update, and Heli gives only their mean"
                )
        elif {"aggregate_train", "aggregate_fit"} & vars(kind).keys() and not needs_only_the_mean:
            raise ConfigError(
                f"{kind.__name__} aggregates in its own way, and every reply will hold the mean. "
                "If that is all it needs, pass needs_only_the_mean=True"
            )
    # Flower's wrappers keep the strategy that they wrap under this name.
    if (wrapped := getattr(strategy, "strategy", None)) is not None:
        check_strategy(wrapped, needs_only_the_mean)

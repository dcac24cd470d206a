"""Finds each party's config outside the app, which `flwr run` sends to every node."""

import os
import sys
from pathlib import Path

import tomllib
from flwr.app import Context
from flwr.supercore.utils import get_flwr_home

from heli import Analyst, Client, ConfigError


def analyst_from_environment() -> Analyst:
    """Opens the `heli.toml` that the variable `HELI_CONFIG` names on the SuperLink's machine."""
    return Analyst(_outside_the_app(os.environ.get("HELI_CONFIG"), "the variable HELI_CONFIG"))


def node_client(context: Context) -> Client:
    """Opens the device that the node's owner has registered, with the config that it has pinned.

    The keys `heli-config` and `heli-state` of the SuperNode's `--node-config` give their paths.
    """
    config, state = (
        _outside_the_app(context.node_config.get(key), f"the node config's {key}")
        for key in ["heli-config", "heli-state"]
    )
    return Client(config, state)


def check_bundle() -> None:
    """Refuses an app that was shipped with an owner's tokens, which are then no longer secret."""
    for folder in map(Path, sys.path):
        if _is_in_an_app(folder):
            for file in filter(_has_tokens, folder.rglob("*.toml")):
                raise ConfigError(
                    f"the app's bundle has {file.name}, so its tokens have gone to the SuperLink "
                    "and to any node that ran it. Revoke them, and move the file out of the app"
                )


def _outside_the_app(value: object, source: str) -> Path:
    if not isinstance(value, str) or not Path(value).is_absolute():
        raise ConfigError(f"{source} must be an absolute path")
    if _is_in_an_app(Path(value)):
        raise ConfigError(f"{source} must be outside the app, which its submitter controls")
    return Path(value)


def _is_in_an_app(path: Path) -> bool:
    return path.resolve().is_relative_to((get_flwr_home() / "apps").resolve())


def _has_tokens(file: Path) -> bool:
    try:
        server = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("aggregator")
    except (OSError, ValueError):
        return False
    return isinstance(server, dict) and ("token" in server or "results_token" in server)

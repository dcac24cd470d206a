import hashlib
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from heli import _native
from heli._analyst import Analyst
from heli._client import Client
from heli._text import StrPath
from heli.errors import HeliError


class LocalCluster:
    """Real services on this machine, with a trial issuer. `local_cluster` makes one."""

    def __init__(self, folder: Path, running: "_native.Cluster") -> None:
        self._folder, self._running = folder, running
        self.config = folder / "heli.toml"
        """The config's path, for the CLI or for an `Analyst` in another process."""
        self.analyst = Analyst(self.config)

    def client(self, subject: str | int, *, weight: int = 1) -> Client:
        """That identity's registered device, which pins the tasks that exist by now.

        `weight` goes into its credentials, for tasks with metrics and `max_weight`.
        """
        name = hashlib.sha256(f"{weight} {subject}".encode()).hexdigest()
        client = Client(self.analyst.client_config(), self._folder / "devices" / name)
        client.register(
            lambda audience: self.analyst.trial_credential(str(subject), audience, weight)
        )
        return client


@contextmanager
def local_cluster(
    folder: StrPath | None = None, *, decryptors: int | None = None
) -> Iterator[LocalCluster]:
    """Runs a cluster for the length of a `with` block. It needs PostgreSQL's programs installed.

    With a `folder` its data stays there, as with `heli dev`. Without one it is thrown away.
    """
    if sys.platform == "win32":
        raise HeliError("the servers do not run on Windows; use a cluster on another machine")
    if not hasattr(_native, "Cluster"):
        raise HeliError("this is the client-only wheel, which has no servers; install the full one")
    with ExitStack() as stack:
        path = Path(folder or stack.enter_context(TemporaryDirectory(prefix="heli-"))).absolute()
        running = _native.Cluster(path, decryptors, sys.executable, ["-P", "-m", "heli._serve"])
        stack.callback(running.stop, not folder)
        yield LocalCluster(path, running)

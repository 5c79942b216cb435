"""Shards on the workers of a Dask cluster.

Each worker holds a `Shard`, as the result of a task, and runs one task in each pass. If it is lost,
the scheduler runs both again on another, which reads those partitions afresh.
"""

import logging
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from widemargin.core.exceptions import InputError
from widemargin.core.options import is_command_line, option, set_command_line
from widemargin.distributed.shards import Shard, sum_results
from widemargin.numerics.blocks import Block, Job, Sums
from widemargin.numerics.threads import count_workers, thread_pool

_INSTALL = "pip install 'widemargin[cluster]'"

try:
    import dask
    import distributed
except ImportError as error:
    raise InputError(f"A cluster needs {error.name}: {_INSTALL}") from error

Result = TypeVar("Result")
Shared = TypeVar("Shared")
Item = TypeVar("Item")

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60
"""How long to wait while a cluster has no workers."""

# A local cluster serves no dashboard and no HTTP API.
_LOCAL_SETTINGS: dict[str, list[str]] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextmanager
def connect(cluster: str | distributed.Client) -> Iterator["Workers"]:
    """Connect to "local", to a scheduler's address, or through a client, which is left open."""
    with ExitStack() as stack:
        client = cluster
        if not isinstance(cluster, distributed.Client):
            address = _start_local(stack) if cluster == "local" else cluster
            try:
                client = distributed.Client(
                    address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
                )
            except (OSError, ValueError, TypeError) as error:
                raise InputError(f"Cannot reach a Dask scheduler at {cluster}: {error}") from error
            stack.enter_context(client)
        try:
            workers = Workers(client)
            if cluster != "local":
                workers.check_versions()
            yield workers
        except distributed.KilledWorker as error:
            raise InputError(
                f"Several workers died in turn on one partition. Lower {option('memory')}."
            ) from error
        except (
            CancelledError,
            distributed.comm.CommClosedError,
            distributed.client.ClosedClientError,
        ) as error:
            raise InputError(f"The connection to the Dask scheduler was lost: {error}") from error


def _start_local(stack: ExitStack) -> distributed.LocalCluster:
    """Start a cluster with TLS even on loopback: whoever reaches a scheduler can run code."""
    try:
        security = distributed.Security.temporary()
    except ImportError as error:
        raise InputError(f"A local cluster needs cryptography: {_INSTALL}") from error
    stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
    return stack.enter_context(
        distributed.LocalCluster(
            n_workers=count_workers(None),
            threads_per_worker=1,
            host="127.0.0.1",
            security=security,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
    )


@dataclass(frozen=True)
class Workers:
    """The workers of a connected cluster."""

    client: distributed.Client

    def addresses(self) -> list[str]:
        """Return the workers' addresses, waiting until there is at least one."""
        deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
        while not (threads := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise InputError(
                    f"The Dask scheduler has had no workers for {WORKER_TIMEOUT_SECONDS} s."
                )
            time.sleep(0.2)
        return sorted(threads)

    def check_versions(self) -> None:
        """Refuse a scheduler or a worker that could not run this release's tasks."""
        module = __name__

        def installed_version() -> str | None:  # nested, so that it is sent whole and not by name
            import importlib.metadata

            try:
                importlib.import_module(module)
                return importlib.metadata.version("widemargin")
            except ImportError:
                return None

        self.addresses()
        found = {"The Dask scheduler": self.client.run_on_scheduler(installed_version)}
        for address, version in self.client.run(installed_version, on_error="ignore").items():
            found[f"The Dask worker at {address}"] = version
        own = installed_version()
        for process, version in found.items():
            if version != own:
                fault = f"has widemargin {version}" if version else "lacks this widemargin"
                raise InputError(
                    f"{process} {fault}. Install widemargin {own} on the scheduler and on every "
                    "worker, and restart them."
                )

    def hold(self, shards: Sequence[Shard], addresses: Sequence[str]) -> "RemoteShards":
        """Send each shard to the worker at the matching address."""
        futures = [
            self.submit(_identity, shard, near=address)
            for shard, address in zip(shards, addresses, strict=True)
        ]
        return RemoteShards(self, futures, list(addresses))

    def map(
        self, work: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield ``work(shared, item)`` in order, with only a few results waiting at a time."""
        window = 2 * len(self.addresses())
        running: deque[distributed.Future] = deque()
        shared_future = self.submit(_identity, shared)
        for item in items:
            running.append(self.submit(work, shared_future, item))
            if len(running) >= window:
                yield self.results([running.popleft()])[0]
        while running:
            yield self.results([running.popleft()])[0]

    def submit(
        self, function: Callable[..., object], *arguments: object, near: str | None = None
    ) -> distributed.Future:
        """Run a function on any worker, or preferably on the one at the address ``near``."""
        placement = {"workers": [near], "allow_other_workers": True} if near else {}
        with warnings.catch_warnings():
            # Scattering a large model, as Dask advises, would lose it with the worker that has it.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(
                _run_task, is_command_line(), function, *arguments, pure=False, **placement
            )

    def results(self, futures: list[distributed.Future]) -> list[Any]:
        """Return the results in order, fetching each while later ones are still running."""
        return [self._result(future) for future in futures]

    def _result(self, future: distributed.Future) -> Any:
        """Wait for a result, but raise if no workers are left: Dask would wait for ever."""
        while not future.done():
            with self.client.as_current(), suppress(TimeoutError):
                distributed.wait(future, timeout=1)
            if not future.done():
                self.addresses()
        return future.result()


@dataclass
class RemoteShards:
    """One shard for each worker, held as a future."""

    workers: Workers
    futures: list[distributed.Future]
    addresses: list[str]
    """Where each shard last ran, and so has its cache."""
    _last_pass: list[distributed.Future] | None = None
    """The futures of the last pass. Releasing them first would delay the next pass's messages."""

    def total(self, job: Job[Sums]) -> Sums:
        self._last_pass = self._submit_to_each(_total_on_worker, job)
        self.addresses[:], sums = zip(*self.workers.results(self._last_pass), strict=True)
        return sum_results(sums)  # type: ignore[no-any-return]

    def derive(self, transform: Callable[[Any], Iterable[Block]]) -> "RemoteShards":
        return RemoteShards(
            self.workers, self._submit_to_each(Shard.derive, transform), self.addresses
        )

    def _submit_to_each(
        self, function: Callable[..., object], argument: object
    ) -> list[distributed.Future]:
        pairs = zip(self.futures, self.addresses, strict=True)
        return [
            self.workers.submit(function, shard, argument, near=address) for shard, address in pairs
        ]


def _run_task(
    for_command_line: bool, function: Callable[..., Result], *arguments: object
) -> Result:
    """Call a function on a worker, whose messages then spell options as the client's do."""
    set_command_line(for_command_line)
    return function(*arguments)


def _identity(value: Result) -> Result:
    return value


def _total_on_worker(shard: Shard, job: Job[Sums]) -> tuple[str, Sums]:
    worker = distributed.get_worker()
    with thread_pool(worker.state.nthreads) as pool:
        return worker.address, shard.total(job, pool)

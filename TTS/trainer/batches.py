"""Feeds: where the batches of each step come from, for a `BucketedModel` and for a model with a loader of its own."""

import hashlib
import itertools
import logging
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from TTS.data.sampler import Batching, BucketSampler, chances
from TTS.errors import DataError, SampleError
from TTS.trainer.contract import Examples
from TTS.trainer.processes import Processes
from TTS.trainer.seeds import reseed, seed_for
from TTS.trainer.signals import held_back, leave_signals_to_parent

logger = logging.getLogger(__name__)

Earlier = Sequence[tuple[Batching, int]]
Job = tuple[int, Any]  # an epoch, and [examples, 2] the index and the repeat of each


class Batch(NamedTuple):
    """`data` is None for a process with no share in a step, and when no example could be loaded."""

    data: Any = None
    job: Job = (0, [])
    length: float = 0.0  # the sum of its examples' lengths
    skipped: tuple[dict[str, str], ...] = ()
    label: str = ""  # its name, where its examples have none
    share: float = 1.0  # its weight, where the model gives none


class Feed(ABC):
    """Each step gives this process the same number of batches as every other."""

    batching: Batching
    fingerprint: str
    loader: Any

    def __init__(self) -> None:
        self._with_workers: weakref.WeakSet[Any] = weakref.WeakSet()

    @abstractmethod
    def count_steps(self, epoch: int, earlier: Earlier = ()) -> int: ...

    @abstractmethod
    def steps(self, epoch: int, start: int = 0, earlier: Earlier = ()) -> Iterator[list[Batch]]: ...

    @abstractmethod
    def halve(self, batch: Batch) -> list[Batch]:
        """Two batches that make up `batch`, or none if it can't be split."""

    @abstractmethod
    def names(self, batch: Batch) -> list[str]: ...

    @abstractmethod
    def stand_in(self) -> Batch:
        """A cheap batch, for a process that has none but must keep pace with the others."""

    def hardest(self) -> list[Batch]:
        """The batches that need the most memory, where those are known."""
        return []

    def _start_loader(self) -> Iterator[Any]:
        """A signal to the whole process group must spare the workers, or the step can't finish and save."""
        if getattr(type(self.loader), "__iter__", None) is not DataLoader.__iter__:
            return iter(self.loader)  # `close` couldn't end workers that it hides
        with held_back():
            source = iter(self.loader)
        if hasattr(source, "_shutdown_workers"):
            self._with_workers.add(source)
        return source

    def close(self) -> None:
        """End the loader's workers. At exit Python would send them SIGTERM, which they ignore, and wait for ever."""
        for source in list(self._with_workers):
            source._shutdown_workers()
            self.loader._iterator = None  # where a DataLoader keeps its persistent workers


class _Loading(Dataset[Batch]):
    """Turns a job into its batch, in a worker or in this process."""

    def __init__(self, examples: Examples, seed: int) -> None:
        self.examples, self.seed = examples, seed

    def __getitem__(self, job: Job) -> Batch:
        epoch, draws = job[0], np.asarray(job[1])
        items, kept, skipped = [], [], []
        for (index, repeat), chance in zip(draws.tolist(), chances(self.seed, epoch, draws).tolist(), strict=True):
            rng = np.random.default_rng([self.seed, epoch, index, repeat])
            try:
                items.append(self.examples.load_stretched(index, rng, chance))
                kept.append([index, repeat])
            except SampleError as error:
                skipped.append({"name": self.examples.name(index), "kind": error.kind, "message": str(error)})
        length = float(sum(self.examples.lengths[index] for index, _ in kept))
        return Batch(self.examples.collate(items) if items else None, (epoch, kept), length, tuple(skipped))


def _sampler(examples: Examples, config: Any, width: int, is_eval: bool) -> BucketSampler:
    size = config.eval_batch_size if is_eval else config.batch_size
    budget = None if examples.max_batch_length is None else float(examples.max_batch_length)
    batching = Batching(size, budget, examples.group_size, width, config.training_seed)
    repeats = None if is_eval else examples.repeats
    return BucketSampler(examples.lengths, batching, examples.sort_keys, repeats, not is_eval, examples.stretches)


def _unchanged(batch: Any) -> Any:
    return batch


class BucketFeed(Feed):
    def __init__(self, examples: Examples, config: Any, processes: Processes, accumulation: int, is_eval: bool) -> None:
        if not len(examples):
            raise DataError(f"There are no {'eval' if is_eval else 'training'} examples. Check the datasets.")
        super().__init__()
        self._examples, self._processes = examples, processes
        self._sampler = _sampler(examples, config, processes.count * accumulation, is_eval)
        self._loading = _Loading(examples, config.training_seed)
        self.batching = self._sampler.batching
        digest = hashlib.sha256(examples.fingerprint().encode())
        stretches = None if is_eval else examples.stretches(np.arange(64) / 64)  # they shape the plan too
        for values in (examples.lengths, examples.sort_keys, examples.repeats, stretches):
            digest.update(b"-" if values is None else np.asarray(values, dtype=np.float64).tobytes())
        self.fingerprint = digest.hexdigest()[:16]
        self._jobs: list[Job] = []
        workers = config.num_eval_loader_workers if is_eval else config.num_loader_workers
        self.loader = DataLoader(
            self._loading,
            batch_size=None,
            sampler=self._jobs,
            collate_fn=_unchanged,
            num_workers=workers,
            persistent_workers=workers > 0,
            worker_init_fn=leave_signals_to_parent,
            pin_memory=processes.device.type == "cuda",
            generator=torch.Generator(),
        )

    def count_steps(self, epoch: int, earlier: Earlier = ()) -> int:
        return len(self._sampler.plan(epoch, earlier))

    def steps(self, epoch: int, start: int = 0, earlier: Earlier = ()) -> Iterator[list[Batch]]:
        plan, rank, count = self._sampler.plan(epoch, earlier), self._processes.rank, self._processes.count
        steps = [plan.step(position) for position in range(start, len(plan))]
        self._jobs[:] = [(epoch, draws) for step in steps for draws in step[rank::count]]
        loaded = self._start_loader()
        for step in steps:
            yield [next(loaded) if first + rank < len(step) else Batch() for first in range(0, len(step), count)]

    def halve(self, batch: Batch) -> list[Batch]:
        epoch, draws = batch.job
        middle = len(draws) // 2
        return [self._loading[epoch, part] for part in (draws[:middle], draws[middle:])] if middle else []

    def names(self, batch: Batch) -> list[str]:
        return [self._examples.name(index) for index, _ in batch.job[1]]

    def stand_in(self) -> Batch:
        for index in np.argsort(self._examples.lengths, kind="stable"):
            if (batch := self._loading[0, [[int(index), 0]]]).data is not None:
                return batch
        raise DataError(f"No example can be loaded any more. For one: {batch.skipped[0]['message']}")

    def hardest(self) -> list[Batch]:
        plan = self._sampler.plan(0)
        longest = np.maximum.reduceat(plan.lengths, plan.cuts[:-1])
        numbers = sorted({int(np.argmax(longest)), int(np.argmax(longest * np.diff(plan.cuts)))})
        return [self._loading[0, plan.batch(number)] for number in numbers]


class LoaderFeed(Feed):
    """A model's own loader. Unless its sampler is a distributed one, each process reads it all and keeps its share."""

    def __init__(self, loader: Any, seed: int, processes: Processes, accumulation: int) -> None:
        super().__init__()
        try:
            self._count = min(processes.gather(len(loader)))
        except TypeError as error:
            raise DataError(
                "The model's loader has no length, which epochs need. Give its dataset a __len__."
            ) from error
        if not self._count:
            raise DataError("The model's loader has no batches. Check its data, or lower the batch size.")
        batch_sampler = getattr(loader, "batch_sampler", None)
        self._parts: list[Any] = [
            loader,
            batch_sampler,
            getattr(loader, "sampler", None),
            getattr(batch_sampler, "sampler", None),
        ]
        shares_out = any(getattr(part, "num_replicas", 1) > 1 for part in self._parts)
        self._rank, self._ranks = (0, 1) if shares_out else (processes.rank, processes.count)
        self.loader, self._device = loader, processes.device
        self.batching = Batching(0, width=self._ranks * accumulation, seed=seed)
        self.fingerprint = f"{self._count} batches"

    def count_steps(self, epoch: int, earlier: Earlier = ()) -> int:
        return max(0, -(-(self._count - self._used(earlier)) // self.batching.width))

    def steps(self, epoch: int, start: int = 0, earlier: Earlier = ()) -> Iterator[list[Batch]]:
        batches = itertools.islice(self._read(epoch), self._used([*earlier, (self.batching, start)]), None)
        while step := list(itertools.islice(batches, self.batching.width)):
            yield (step + [Batch()] * (-len(step) % self._ranks))[self._rank :: self._ranks]

    @staticmethod
    def _used(earlier: Earlier) -> int:
        return sum(batching.width * steps for batching, steps in earlier)

    def _read(self, epoch: int) -> Iterator[Batch]:
        for part in self._parts:
            if hasattr(part, "set_epoch"):
                part.set_epoch(epoch)
            if isinstance(getattr(part, "generator", None), torch.Generator):
                part.generator.manual_seed(seed_for(self.batching.seed, epoch))
        reseed(self._device, self.batching.seed, "loader", epoch)
        source = self._start_loader()
        for number in range(self._count):
            reseed(self._device, self.batching.seed, "loader", epoch, number)
            if (data := next(source, None)) is None:
                raise DataError(
                    f"The model's loader gave {number} batches, and its length is {self._count}. Correct it."
                )
            yield Batch(data, length=_rows(data) or 1, label=f"batch {number + 1} of epoch {epoch + 1}")

    def halve(self, batch: Batch) -> list[Batch]:
        rows, data = _rows(batch.data), batch.data
        halves = []
        for start, end in [(0, rows // 2), (rows // 2, rows)] if rows > 1 else []:
            if isinstance(data, dict):
                part: Any = {key: value[start:end] for key, value in data.items()}
            else:
                part = [value[start:end] for value in data]
            halves.append(batch._replace(data=part, length=end - start, share=batch.share * (end - start) / rows))
        return halves

    def names(self, batch: Batch) -> list[str]:
        return [batch.label]

    def stand_in(self) -> Batch:
        return next(self._read(0))


def _rows(data: Any) -> int:
    """The examples in a batch whose values all have one row for each; else 0."""
    values: Any = list(data.values()) if isinstance(data, dict) else data if isinstance(data, list | tuple) else [None]
    counts = {len(value) if isinstance(value, list) or getattr(value, "ndim", 0) > 0 else 0 for value in values}
    return counts.pop() if len(counts) == 1 else 0


class _EpochAfterEpoch:
    """The jobs of the next epoch each time it is iterated, since the stock trainer never tells a sampler the epoch."""

    def __init__(self, sampler: BucketSampler) -> None:
        self._sampler, self._epoch = sampler, -1

    def __len__(self) -> int:
        return len(self._sampler.plan(self._epoch + 1))

    def __iter__(self) -> Iterator[Job]:
        self._epoch += self._sampler.shuffle
        epoch = max(self._epoch, 0)
        plan = self._sampler.plan(epoch)
        for position in range(len(plan)):
            yield epoch, plan.step(position)[0]


def _data_of(batch: Batch) -> Any:
    for skipped in batch.skipped:
        logger.warning("Skipped %s: %s", skipped["name"], skipped["message"])
    if batch.data is None:
        raise DataError(f"No example of a batch can be loaded. For one: {batch.skipped[0]['message']}")
    return batch.data


def build_loader(examples: Examples, config: Any, *, is_eval: bool) -> DataLoader[Any]:
    """A plain loader of length-bucketed batches, for the stock `trainer.Trainer` or a loop of your own."""
    return DataLoader(
        _Loading(examples, config.training_seed),
        batch_size=None,
        sampler=_EpochAfterEpoch(_sampler(examples, config, 1, is_eval)),
        collate_fn=_data_of,  # type: ignore[arg-type]
        num_workers=config.num_eval_loader_workers if is_eval else config.num_loader_workers,
        pin_memory=torch.cuda.is_available(),
    )

"""Train a recipe's network to tell a data set's classes apart, with checkpoints that a later run resumes from."""

import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import numpy as np
import safetensors.torch
import torch
import xxhash
from torch import Tensor, nn

from resight.pipeline_lib.describe.devices import choose_device, choose_precision
from resight.pipeline_lib.describe.recipe import Recipe
from resight.pipeline_lib.describe.tensors import as_tensor
from resight.pipeline_lib.describe.weights import fingerprint_weights
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.fit.classes import TrainingSet
from resight.pipeline_lib.fit.patches import class_of_patch, cut_patch
from resight.pipeline_lib.fit.schedule import (
    CHECKPOINT,
    CHECKPOINT_SECONDS,
    RECORD,
    WEIGHTS,
    Schedule,
    Trained,
    Training,
    read_training,
)
from resight.pipeline_lib.fit.trainees import Trainee, load_trainee

_SCALE = 16  # features are scaled to this length, so that one rate suits every network
_WARM_UP = 0.05  # the share of the steps over which the rates rise


def finetune(
    recipe: Recipe,
    examples: TrainingSet,
    folder: Path,
    schedule: Schedule,
    *,
    device: str = "auto",
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    on_step: Callable[[int, float], None] = lambda done, loss: None,
) -> Trained:
    """Write the trained weights into `folder`. Goes on from a checkpoint there, and does nothing if it is finished."""
    chosen = choose_device(device)
    trainee = load_trainee(recipe)
    run = _fingerprint(recipe, trainee, examples, schedule)
    with _holding(folder):
        if finished := read_training(folder / WEIGHTS):
            _refuse_another_run(folder, finished.run, run)
            if (folder / WEIGHTS).is_file():
                return Trained(folder / WEIGHTS, finished, schedule.steps)
        trainer = _Trainer(trainee, examples, schedule, chosen)
        if (folder / CHECKPOINT).is_file():
            state = _read_checkpoint(folder / CHECKPOINT)
            _refuse_another_run(folder, state["run"], run)
            trainer.restore(state)
        elif (folder / WEIGHTS).exists():
            _refuse_another_run(folder, None, run)
        resumed_at, saved = len(trainer.losses), time.monotonic()

        for loss in trainer.train():
            if time.monotonic() - saved >= checkpoint_seconds:
                with replacing(folder / CHECKPOINT) as stream:
                    torch.save({"run": run, **trainer.state()}, stream)
                saved = time.monotonic()
            on_step(len(trainer.losses), loss)

        training = Training(
            run=run, schedule=schedule, classes=list(examples.classes), losses=trainer.losses, digests=examples.digests
        )
        with replacing(folder / RECORD) as stream:
            stream.write(training.model_dump_json().encode())
        with replacing(folder / WEIGHTS) as stream:
            tensors = {name: tensor.cpu().contiguous() for name, tensor in trainee.network.state_dict().items()}
            stream.write(safetensors.torch.save(tensors))
        (folder / CHECKPOINT).unlink(missing_ok=True)
    return Trained(folder / WEIGHTS, training, resumed_at)


class _Trainer:
    def __init__(self, trainee: Trainee, examples: TrainingSet, schedule: Schedule, device: torch.device) -> None:
        self.trainee, self.schedule, self.device = trainee.to(device).train(), schedule, device
        self.classes = list(examples.classes.values())
        # A classifier that starts at zero sends no noise back into the trained layers.
        self.classifier = nn.Parameter(torch.zeros(len(self.classes), trainee.width, device=device))
        self.rates = (schedule.early_rate, schedule.rate)
        groups = [{"params": list(trainee.network.parameters())}, {"params": [self.classifier]}]
        self.optimizer = torch.optim.Adam(groups, fused=True)
        self.losses: list[float] = []

    def train(self) -> Iterator[float]:
        """Take each remaining step, and give its loss. The next batch is decoded meanwhile."""
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:

            def order(step: int) -> Iterator[tuple[np.ndarray, int]]:
                start = step * self.schedule.batch_size
                return pool.map(self._patch, range(start, min(start + self.schedule.batch_size, self.schedule.patches)))

            coming = order(len(self.losses))
            for step in range(len(self.losses), self.schedule.steps):
                patches, labels = zip(*coming, strict=True)
                coming = order(step + 1)
                self.losses.append(self._step(step, as_tensor(np.stack(patches)), torch.tensor(labels)))
                yield self.losses[-1]

    def _patch(self, number: int) -> tuple[np.ndarray, int]:
        label = class_of_patch(number, len(self.classes), self.schedule.seed)
        return cut_patch(number, self.classes[label], self.trainee.side, self.schedule.seed), label

    def _step(self, step: int, images: Tensor, labels: Tensor) -> float:
        steps = self.schedule.steps
        share = min((step + 1) / (_WARM_UP * steps), 1) * (1 + math.cos(math.pi * step / steps)) / 2
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * share
        halved = choose_precision(self.device) == torch.bfloat16
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(xxhash.xxh32_intdigest(f"{self.schedule.seed} {step}".encode()))  # for dropout
            with torch.autocast("cpu", torch.bfloat16, enabled=halved):
                features = self.trainee(images.to(self.device))
        logits = _SCALE * nn.functional.normalize(features.float()) @ self.classifier.T
        loss = nn.functional.cross_entropy(logits, labels.to(self.device))
        if not loss.isfinite():
            raise UserError(f"Training diverged at step {step + 1}; lower --early-rate, and train into a new folder.")
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def state(self) -> dict[str, Any]:
        return {
            "network": self.trainee.network.state_dict(),
            "classifier": self.classifier.detach(),
            "optimizer": self.optimizer.state_dict(),
            "losses": self.losses,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.trainee.network.load_state_dict(state["network"])
        self.classifier.data.copy_(state["classifier"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.losses = state["losses"]


def _fingerprint(recipe: Recipe, trainee: Trainee, examples: TrainingSet, schedule: Schedule) -> str:
    classes = [[(example.digest, example.boxes) for example in members] for members in examples.classes.values()]
    settings = recipe.model_dump(exclude={"name", "weights"})
    return xxhash.xxh3_128_hexdigest(repr((fingerprint_weights(trainee.source), settings, classes, schedule)).encode())


def _refuse_another_run(folder: Path, found: str | None, run: str) -> None:
    if found != run:
        raise UserError(
            f"{folder} holds a run with other images, weights or settings; repeat those, or name a new folder."
        )


def _read_checkpoint(file: Path) -> dict[str, Any]:
    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # torch passes on whatever the damage makes its reader raise
        raise UserError(f"The checkpoint {file} is damaged; delete it to train from the start.") from error


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / ".lock", timeout=0, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"Another run is training into {folder}; wait for it, or name another folder.") from None
    except OSError as error:
        raise UserError(f"{folder} cannot be written ({error.strerror}); name a folder that can.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(file: Path) -> Iterator[BinaryIO]:
    """Write a file whole or not at all."""
    draft = file.with_name(f".{file.name}.draft")
    try:
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    except (OSError, RuntimeError) as error:  # torch reports a failed write as the second
        raise UserError(f"{file} cannot be written ({error}); free some space, and run the command again.") from error
    finally:
        draft.unlink(missing_ok=True)

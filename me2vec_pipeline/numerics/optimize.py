"""What every torch training loop here shares."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Lock

import numpy as np
import torch
from torch.optim.adam import adam

from me2vec_pipeline.numerics.threads import one_thread

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(DEVICE)


def trainable(arrays: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: tensor(a.astype(np.float32)).requires_grad_() for name, a in arrays.items()}


def to_arrays(weights: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: weight.detach().cpu().numpy().copy() for name, weight in weights.items()}


def from_arrays(arrays: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array, device=DEVICE) for name, array in arrays.items()}


_switch = Lock()
_modes_before: list[int] = []  # an entry for each open `reproducible`, in any thread


@contextmanager
def reproducible() -> Iterator[None]:
    """The same seed gives the same bits: one thread, and on a GPU no sums in a racing order.

    torch's switch is global, so the last fit to end puts it back.
    """
    with _switch:
        _modes_before.append(torch.get_deterministic_debug_mode())
        if DEVICE.type == "cuda":
            torch.set_deterministic_debug_mode("warn")
    try:
        with one_thread():
            yield
    finally:
        with _switch:
            torch.set_deterministic_debug_mode(_modes_before.pop())


class Adam:
    """torch's fused Adam, called without `torch.optim.Optimizer`. That class, which torch's
    schedules need too, imports the compiler: 1.3 s in every process that fits a model."""

    def __init__(self, parameters: Iterable[torch.Tensor], weight_decay: float = 0.0) -> None:
        self.parameters, self.weight_decay = list(parameters), weight_decay
        self.means = [torch.zeros_like(p) for p in self.parameters]
        self.squares = [torch.zeros_like(p) for p in self.parameters]
        self.steps = [torch.zeros((), device=p.device) for p in self.parameters]

    @classmethod
    def resume(
        cls, parameter: torch.Tensor, mean: torch.Tensor, square: torch.Tensor, steps: int
    ) -> "Adam":
        """For some rows of a large table, whose moments the caller keeps."""
        resumed = cls([])
        resumed.parameters, resumed.means, resumed.squares = [parameter], [mean], [square]
        resumed.steps = [torch.tensor(float(steps), device=parameter.device)]
        return resumed

    @torch.no_grad()
    def step(self, gradients: Iterable[torch.Tensor], learning_rate: float) -> None:
        adam(
            self.parameters,
            [gradient.contiguous() for gradient in gradients],
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )

    def descend(self, loss: torch.Tensor, learning_rate: float) -> None:
        self.step(torch.autograd.grad(loss, self.parameters, materialize_grads=True), learning_rate)


class Plateau:
    """A learning rate that shrinks by `factor` after more than `patience` flat epochs."""

    def __init__(self, rate: float, factor: float, patience: int) -> None:
        self.rate, self.factor, self.patience = rate, factor, patience
        self.best, self.flat = math.inf, 0

    def report(self, loss: float) -> None:
        self.flat = 0 if loss < self.best - 1e-4 * abs(loss) else self.flat + 1
        self.best = min(self.best, loss)
        if self.flat > self.patience:
            self.rate, self.flat = self.rate * self.factor, 0


def cosine_rate(peak: float, step: int, steps: int) -> float:
    return peak * 0.5 * (1 + math.cos(math.pi * step / steps))


def mean_losses(losses: list[float], steps: int) -> list[float]:
    return [float(np.mean(losses[at : at + steps])) for at in range(0, len(losses), steps)]

"""torch's fused Adam step, without the Python overhead of `torch.optim`."""

from collections.abc import Iterable

import torch
from torch import Tensor


class FusedAdam:
    """Adam with torch's defaults, equal bit for bit to `torch.optim.Adam(parameters, lr, fused=True)`.

    The parameters share one device. `state` has torch's entries, and may be assigned to in order to restore it:
    `step` is a float32 scalar on that device, and the moments have their parameter's memory order.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        self._parameters, self._lr = list(parameters), lr
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        self._one = torch.ones((), dtype=torch.float32, device=self._parameters[0].device)  # a Python 1 is slower

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def step(self) -> None:
        """Updates the parameters that have a gradient."""
        parameters, gradients, means, squares, steps = [], [], [], [], []
        for parameter in self._parameters:
            gradient = parameter.grad
            if gradient is not None:
                state = self.state.get(parameter) or self._new_state(parameter)
                parameters.append(parameter)
                gradients.append(gradient)
                means.append(state["exp_avg"])
                squares.append(state["exp_avg_sq"])
                steps.append(state["step"])
        if not parameters:
            return
        with torch.no_grad():
            torch._foreach_add_(steps, [self._one] * len(steps))
            torch._fused_adam_(
                parameters,
                gradients,
                means,
                squares,
                [],
                steps,
                lr=self._lr,
                beta1=0.9,
                beta2=0.999,
                weight_decay=0.0,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )

    def _new_state(self, parameter: Tensor) -> dict[str, Tensor]:
        self.state[parameter] = {
            "step": torch.zeros((), dtype=torch.float32, device=parameter.device),
            "exp_avg": torch.zeros_like(parameter),
            "exp_avg_sq": torch.zeros_like(parameter),
        }
        return self.state[parameter]

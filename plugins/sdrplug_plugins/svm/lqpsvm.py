"""The principal Lq support vector machine."""

from dataclasses import dataclass
from typing import Any

from sdrplug import Method, hookimpl
from sdrplug_plugins.svm.linear import LinearSVM
from sdrplug_plugins.svm.loss import Loss
from sdrplug_plugins.svm.principal_svm import make_power_loss


@dataclass(frozen=True, kw_only=True)
class LqPSVM(LinearSVM):
    """Principal Lq support vector machine (Artemiou and Dong 2016): 'psvm' with the loss to the power q.

    For q > 1 the whole plane, with its offset, is unique. The default cost falls from 100 at q = 1 to 10
    at q = 2. The other options are those of 'psvm', but for `loss`.
    """

    name = "lqpsvm"

    q: float = 2.0

    def get_loss(self) -> Loss:
        return make_power_loss(self.q)


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [LqPSVM]

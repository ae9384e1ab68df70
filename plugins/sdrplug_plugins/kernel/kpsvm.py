"""The kernel principal support vector machine."""

from dataclasses import dataclass
from typing import Any

from sdrplug import Method, hookimpl
from sdrplug_plugins.kernel.method import KernelMethod
from sdrplug_plugins.selection.bic import BIC
from sdrplug_plugins.svm.loss import Loss
from sdrplug_plugins.svm.principal_svm import PrincipalSVM, get_named_loss, make_power_loss


@dataclass(frozen=True, kw_only=True)
class KernelPSVM(KernelMethod, PrincipalSVM):
    """Kernel principal support vector machine (Li, Artemiou and Li 2011): 'lqpsvm' on kernel features.

    The kernel options are those of 'ksir', and the cut options those of 'psvm'. `n_basis` with `ridge=0`
    gives a truncated basis with no other smoothing.

    ridge: default 0.02.
    loss: as for 'psvm'. None is the hinge to the power `q`, as for 'lqpsvm'.
    """

    name = "kpsvm"

    loss: str | None = None
    q: float = 2.0

    linear_selector = BIC(confirm=True)
    default_ridge = 0.02

    def get_loss(self) -> Loss:
        if self.loss is None:
            return make_power_loss(self.q)
        if self.q != KernelPSVM.q:
            raise ValueError(f"Give either loss or q, not both: got loss={self.loss!r} and q={self.q!r}.")
        return get_named_loss(self.loss)

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        fields = super().upgrade_fields(fields, version)
        return fields | {"loss": None} if version == 1 else fields


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [KernelPSVM]

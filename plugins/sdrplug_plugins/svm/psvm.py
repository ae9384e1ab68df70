"""The principal support vector machine."""

from dataclasses import dataclass
from typing import Any

from sdrplug import Method, hookimpl
from sdrplug_plugins.svm.linear import LinearSVM
from sdrplug_plugins.svm.loss import Loss
from sdrplug_plugins.svm.principal_svm import get_named_loss


@dataclass(frozen=True, kw_only=True)
class PSVM(LinearSVM):
    """Principal support vector machine (Li, Artemiou and Li 2011): M = Σ_cuts ψ ψ'.

    Each cut of y gives labels ỹ = ±1, and ψ minimizes ψ'Σψ + cost * E[w (1 - ỹ (ψ'(X - EX) - t))₊].

    loss: "hinge", "squared_hinge", "logistic", "least_squares", "quantile" or "asymmetric_least_squares".
    cost: λ, on the mean loss. By default 100, 10, 100, 10, 10 and 1 for those losses.
    n_cuts: the number of quantiles at which a numeric y is cut. Default 20, or 5 for "ova" and "ovr".
    scheme: "lvr" (left versus right; the default for an ordered y), "ova" (one slice versus another) or
        "ovr" (one versus the rest).
    n_weights: the number of class weights at which each cut is solved (Shin, Wu, Zhang and Liu 2017).
        Default 1; for the hinge, 9 if y has two values and 3 if it has three.
    balance: w is proportional to the share of the row's side to the power -balance. Default 0.5; 1 with
        several class weights, and otherwise 0 for least squares.
    trend: whether the least-squares direction may replace a direction that predicts y clearly worse.
    """

    name = "psvm"

    loss: str = "hinge"

    def get_loss(self) -> Loss:
        return get_named_loss(self.loss)

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        fields = super().upgrade_fields(fields, version)
        return fields | {"loss": "hinge"} if version == 1 else fields


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [PSVM]

"""The loss function of a principal support vector machine."""

from typing import NamedTuple

MIN_SMOOTH_POWER = 1.5  # below this, the curvature near r = 0 is too large for Newton's method


class Loss(NamedTuple):
    """φ(r) = upper r₊^power + lower r₋^power, or log(1 + exp(r)), of a row's residual r = margin - ỹ f(x).

    regression: whether the margin is y itself, with ỹ = 1, so that the planes differ in `upper` and `lower`.
    """

    power: float = 2.0
    upper: float = 1.0
    lower: float = 0.0
    logistic: bool = False
    regression: bool = False

    @property
    def smooth(self) -> bool:
        """Whether Newton's method applies directly, without rounding a corner at r = 0."""
        return self.power >= MIN_SMOOTH_POWER

    @property
    def piecewise_linear(self) -> bool:
        return self.power == 1

    @property
    def quadratic(self) -> bool:
        return self.power == 2 and self.upper == self.lower

    @property
    def margin(self) -> float:
        """The margin of every row, unless the loss is a regression loss."""
        return 0.0 if self.logistic else 1.0

    @property
    def default_cost(self) -> float:
        """λ, from simulation: 100 for a bounded slope, falling to 10 at power 2; a tenth for regression."""
        return 10 ** (2 if self.logistic else 3 - min(self.power, 2) - self.regression)


LOSSES = {
    "hinge": Loss(power=1.0),
    "squared_hinge": Loss(),
    "logistic": Loss(logistic=True),
    "least_squares": Loss(lower=1.0),
    "quantile": Loss(power=1.0, regression=True),
    "asymmetric_least_squares": Loss(regression=True),
}

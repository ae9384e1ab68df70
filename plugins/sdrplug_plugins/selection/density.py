"""Averages the candidates for the best held-out log density."""

from dataclasses import dataclass

from sdrplug import Selector, hookimpl
from sdrplug_plugins.selection.stack import Stack


@dataclass(frozen=True, kw_only=True)
class Density(Stack):
    """Like 'stack', with a far longer search for the posterior that gives held-out rows most density.

    The posterior is a stack of predictive distributions, scaled so that its highest-density regions are
    calibrated. `predict` is that of 'stack', with no member dropped.
    """

    name = "density"
    thorough = True


@hookimpl
def sdrplug_selectors() -> list[type[Selector]]:
    return [Density]

"""What statistics knows of each loss, beyond what the solver needs."""

from typing import Any

import numpy as np

from sagafit import losses
from sagafit.jit import Array
from sagafit.losses import Loss
from sagafit.losses.base import LogLinked

_DISPERSED = (losses.Squared, losses.Gamma, losses.Tweedie)
_LABELS = (losses.Logistic, losses.Multinomial, losses.Probit, losses.CLogLog)
_COUNTS = (losses.Poisson, losses.NegativeBinomial, losses.EstimatedNegativeBinomial)


def is_likelihood(loss: Loss) -> bool:
    """Whether it is half a deviance. A subclass of the user's own may be anything."""
    return type(loss) in (*_DISPERSED, *_LABELS, *_COUNTS, losses.Binomial, losses.Cox)


def is_dispersed(loss: Loss) -> bool:
    """Whether its dispersion is estimated. The others' is 1."""
    return type(loss) in _DISPERSED


def ratio_name(loss: Loss) -> str | None:
    """What the exponential of a coefficient is, if it is anything."""
    if isinstance(loss, losses.Logistic | losses.Multinomial):
        return "odds ratio"
    if isinstance(loss, LogLinked):
        return "rate ratio" if isinstance(loss, _COUNTS) else "ratio of means"
    return "hazard ratio" if loss.name in ("cloglog", "cox") else None


def is_canonical(loss: Loss) -> bool:
    """Whether the expected information is the observed one, or there is no other."""
    other = isinstance(loss, LogLinked | losses.Probit | losses.CLogLog) and is_likelihood(loss)
    return type(loss) is losses.Poisson or not other


def expected_curvatures(loss: Loss, z: Array, observed: Array) -> Array:
    if is_canonical(loss):
        return observed
    if isinstance(loss, LogLinked):
        return loss.terms(z, loss.mean(z[:, 0])).curvature
    return -loss.terms(z, np.zeros(len(z))).slope * loss.terms(z, np.ones(len(z))).slope


def parameter_terms(loss: Any, z: Array, y: Array, slopes: Array) -> tuple[Array, Array]:
    """Each row's derivatives of its loss and its slope, in the log of an estimated parameter."""
    if isinstance(loss, losses.ScaledHuber):
        return loss.scale / 2 * (1 - slopes**2), -slopes * (abs(z - y) < loss.epsilon * loss.scale)
    from scipy.special import digamma

    theta, mean = loss.theta, np.exp(z)
    scores = theta * (np.log1p(mean / theta) - digamma(y + theta) + digamma(theta)) - slopes
    return scores, slopes * mean / (mean + theta)


def saturated(loss: Any, y: Array, precisions: Array) -> Array:
    """Each row's log-likelihood under a perfect fit. A precision is weight over dispersion."""
    if type(loss) is losses.Squared:
        return np.log(precisions / (2 * np.pi)) / 2
    found, some = np.zeros(len(y)), np.flatnonzero(y)
    if type(loss) in _LABELS:
        return found
    from scipy.special import betaln, gammaln, log_wright_bessel, xlogy

    y, k = y[some], precisions[some]
    if type(loss) is losses.Poisson:
        found[some] = k * (y * np.log(y) - y - gammaln(y + 1))
    elif type(loss) is losses.Gamma:
        found[some] = k * np.log(k) - k - gammaln(k) - np.log(y)
    elif type(loss) is losses.Binomial:
        ways = -np.log1p(k) - betaln(k * y + 1, k * (1 - y) + 1)
        found[some] = ways + k * (xlogy(y, y) + xlogy(1 - y, 1 - y))
    elif type(loss) is losses.Tweedie:  # a Poisson number of Gamma amounts
        a, b = 2 - loss.power, loss.power - 1
        events = k * y**a / a
        series = log_wright_bessel(a / b, 0, events * (events * a / b) ** (a / b))
        found[some] = series - events / b - np.log(y)
    else:
        theta = loss.theta
        ways = -np.log(y) - betaln(y, theta)
        found[some] = k * (ways - theta * np.log1p(y / theta) - y * np.log1p(theta / y))
    return found

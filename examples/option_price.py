"""The price of an Asian option by Monte Carlo, with its standard error from the same pass.

python examples/option_price.py [paths]
"""

import math
import sys

from checking import whole_and_tiled

import anysize as az

SPOT, STRIKE, RATE, VOLATILITY, DATES = 100.0, 105.0, 0.03, 0.25, 12  # over one year


@az.kernel
def payoff(seed):
    i = az.index()
    log_price, total = math.log(SPOT), 0.0
    for date in range(DATES):
        shock = az.random_normal(seed, i, date)
        log_price += (RATE - VOLATILITY**2 / 2) / DATES + VOLATILITY * math.sqrt(1 / DATES) * shock
        total += log_price
    value = math.exp(-RATE) * max(math.exp(total / DATES) - STRIKE, 0.0)
    return value, value * value


def price(paths):
    """The estimate, and its standard error."""
    total, squares = payoff[paths].reduce("sum", 2024)
    mean = total / paths
    return mean, math.sqrt((squares / paths - mean**2) / (paths - 1))


def exact_price():
    """The geometric mean of the prices is lognormal, so Black and Scholes's formula applies to it."""
    from scipy.stats import norm

    centre = math.log(SPOT) + (RATE - VOLATILITY**2 / 2) * (DATES + 1) / (2 * DATES)
    spread = VOLATILITY * math.sqrt((DATES + 1) * (2 * DATES + 1) / 6) / DATES
    d = (centre - math.log(STRIKE)) / spread
    return math.exp(-RATE) * (math.exp(centre + spread**2 / 2) * norm.cdf(d + spread) - STRIKE * norm.cdf(d))


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 10**7

    def check():
        estimate, error = price(count)
        assert abs(estimate - exact_price()) < 4 * error
        return f"{estimate:.4f} ± {error:.4f}, and exactly {exact_price():.4f}"

    whole_and_tiled(check, 16 * count)  # what the paths' results would take

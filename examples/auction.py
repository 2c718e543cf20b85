"""Price a digital good with the exponential mechanism (McSherry and Talwar, 2007).

Each bidder states the most that they would pay, and everyone whose bid reaches the price buys at that price. One
bid barely moves the price, so lying gains a bidder almost nothing.
"""

import numpy as np

from coxveil import exponential_mechanism

EPSILON = 1.0
PRICES = [cents / 100 for cents in range(1, 101)]
BIDS = np.random.default_rng(0).beta(2, 3, size=2000)


def revenue(price: float) -> float:
    return price * int((price <= BIDS).sum())


if __name__ == "__main__":
    # One bidder adds at most the highest price to any revenue.
    price = exponential_mechanism(PRICES, revenue, epsilon=EPSILON, sensitivity=max(PRICES))
    best = max(PRICES, key=revenue)
    print(f"Private price: {price:.2f}, which earns {revenue(price):.2f}")
    print(f"Best price, which is not private: {best:.2f}, which earns {revenue(best):.2f}")

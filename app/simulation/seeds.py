"""A block of simulated tissue is named by its seed."""

import secrets

FRESH_SEEDS = 10**6  # few enough digits to type again


def seed_or_fresh(seed: int | None) -> int:
    """The seed that was asked for or, given None, a random one."""
    if seed is None:
        return secrets.randbelow(FRESH_SEEDS)
    if not (isinstance(seed, int) and seed >= 0):
        raise ValueError(f"the seed must be a whole number from 0, not {seed!r}")
    return seed

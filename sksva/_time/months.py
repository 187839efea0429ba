"""A day's place in its month, by arithmetic that can be exported."""

import math
from typing import Any

import numpy as np

N_MONTHLY = 6
MARCH_OF_YEAR_0, ERA = 719_468, 146_097  # days before 1970, and in 400 years


def day_of_month(days: Any) -> Any:
    """Return the day of the month, from 0, of whole days since 1970 (Hinnant's civil_from_days)."""
    day = np.remainder(days + MARCH_OF_YEAR_0, ERA)
    year = np.floor(
        (day - np.floor(day / 1460) + np.floor(day / 36_524) - np.floor(day / (ERA - 1))) / 365
    )
    day = day - 365 * year - np.floor(year / 4) + np.floor(year / 100)
    return day - np.floor((153 * np.floor((5 * day + 2) / 153) + 2) / 5)


def monthly_features(days: Any) -> Any:
    """Return a wave over the month, and whether a day is its first or among its last three."""
    angle = 2 * math.pi * day_of_month(days) / 31
    ends = [np.where(day_of_month(days + ahead) < 0.5, 1.0, 0.0) for ahead in range(4)]
    return np.stack([np.cos(angle), np.sin(angle), *ends], 1)

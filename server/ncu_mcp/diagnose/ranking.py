"""Put the changes that were found in order."""

import math

from ncu_mcp.diagnose.rules.base import Found
from ncu_mcp.results.diagnosis import Kind

# The part of a predicted gain to count on, by how sure it is that the edit does what is modelled.
_WEIGHTS = {"high": 1.0, "medium": 0.7, "low": 0.4}
# A symptom names a wait; a change that removes the same wait is the better answer.
_SYMPTOM_WEIGHT = 0.7
# A change that loses the last bits of the results comes after an equal one that doesn't.
_APPROXIMATE_WEIGHT = 0.85
# A change that keeps the results and gains this much goes before any that narrows their type.
CLEAR_GAIN = 1.15


def place(found: Found, kind: Kind, gain: float) -> tuple[int, float]:
    """A key that sorts the best change first."""
    merit = math.log(gain) * _WEIGHTS[found.confidence]
    merit *= _APPROXIMATE_WEIGHT if found.accuracy == "approximate" else 1
    merit *= _SYMPTOM_WEIGHT if kind == "symptom" else 1
    if found.accuracy == "narrower":
        return (1 if gain >= CLEAR_GAIN else 2), -merit
    return (0 if merit >= math.log(CLEAR_GAIN) else 2), -merit

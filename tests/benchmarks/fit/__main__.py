"""Fit the model's parameters and the sizes of edits, and score them with each series left out.

Run: python -m tests.benchmarks.fit
Copy the values that it prints to gpu/parameters.py and then, after a second run, perf/sizes.py.
"""

from ncu_mcp.session import Session
from tests.benchmarks.fit import edits, launches

with Session() as session:
    launches.report(launches.read_launches(session))
    edits.report(edits.read_edits(session))

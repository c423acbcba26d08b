"""Runs of launches with given times, for comparisons."""

from ncu_mcp.report import metrics as m
from tests.support.launches import launch


def timed(*microseconds, values=None, grid=None, **options):
    shape = {m.GRID_SIZE: grid} if grid else {}
    return [
        launch({m.DURATION: us and us * 1000} | shape | (values or {}), **options)
        for us in microseconds
    ]

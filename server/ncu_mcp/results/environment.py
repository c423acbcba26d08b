"""The answer of `check_environment`."""

from typing import Literal

from ncu_mcp.results.base import Result


class GpuInfo(Result):
    index: str
    name: str
    mig: bool
    visible: bool  # by the server's CUDA_VISIBLE_DEVICES


class Problem(Result):
    id: str
    problem: str
    remedy: str
    blocks_capture: bool


class Environment(Result):
    can_capture: bool  # nothing known stands in the way
    ncu: str | None
    ncu_version: str | None
    nsys: str | None
    nsys_version: str | None
    can_trace: bool  # an empty trace worked
    driver: str | None
    gpus: list[GpuInfo]
    counter_permission: Literal["allowed", "admin_only", "unknown"]
    mig: bool
    wsl: bool
    works: list[str]
    problems: list[Problem]

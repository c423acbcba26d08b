"""Argument types that several operations share. Their descriptions reach the tool list."""

from typing import Annotated

from pydantic import Field

ReportArg = Annotated[str, Field(description="A report's path or id, or pasted ncu output")]
KernelArg = Annotated[str | None, Field(description="Kernel name, or part of it")]
LaunchArg = Annotated[int | None, Field(ge=0, description="0-based launch (ncu's ID column)")]
SourceRootArg = Annotated[str | None, Field(description="Checkout; default: the project folder")]
NvtxRangeArg = Annotated[str | None, Field(description="Only launches in this NVTX range")]

"""The rows of the table of a run's kernels."""

from msgspec import Struct

from ncu_mcp.results.diagnosis import Diagnosis
from ncu_mcp.results.overview import KernelSummary, Opportunity, Overview

_LEAD_IN = 12


class KernelRow(Struct, frozen=True):
    kernel: KernelSummary
    variant: str | None  # its signature, from where that differs from others of its name
    saving: Opportunity | None
    is_on_page: bool


def kernel_rows(overview: Overview, diagnosis: Diagnosis) -> list[KernelRow]:
    savings = {one.launch: one for one in overview.opportunities}
    # Generated kernels can share a signature, and only a launch then tells them apart.
    same = [kernel for kernel in overview.kernels if kernel.signature == diagnosis.signature]
    on_page = [k for k in same if len(same) == 1 or k.typical_launch == diagnosis.launch]

    def variant(kernel: KernelSummary) -> str | None:
        signatures = {other.signature for other in overview.kernels if other.name == kernel.name}
        if len(signatures) == 1:
            return None
        letters = enumerate(zip(*signatures, strict=False))
        start = next((place for place, its in letters if len(set(its)) > 1), 0) - _LEAD_IN
        return f"…{kernel.signature[start:]}" if start > 0 else kernel.signature

    return [
        KernelRow(kernel, variant(kernel), savings.get(kernel.typical_launch), kernel in on_page)
        for kernel in overview.kernels
    ]

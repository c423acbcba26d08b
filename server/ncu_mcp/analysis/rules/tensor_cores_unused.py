from ncu_mcp import metrics as m
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, percent, rule
from ncu_mcp.analysis.speedup import INSTRUCTION_PATHS, Relief
from ncu_mcp.metrics import Path

# Even a naive matrix product spends a fifth of its instructions on multiply-adds.
_LEAST_FMA_SHARE = 0.2
# Dot products have almost no lone adds or multiplies; stencils and physics have many.
_FMA_PER_OTHER = 10
# A streaming kernel gains nothing from faster arithmetic.
_DRAM_IDLE = 50.0
# A first tensor-core version about halves the operand traffic and quarters the instructions.
_TRAFFIC_LEFT, _INSTRUCTIONS_LEFT = 0.5, 0.25
_SCHEDULERS = 4


@rule(
    "tensor-cores-unused",
    "rewrite",
    needs=(m.operations_per_cycle("ffma"),),
    suspected_under=("math", "issue"),
)
def tensor_cores_unused(profile: Profile) -> Outcome:
    """The kernel is almost pure multiply-add, as a matrix product is, and the tensor cores idle.

    Fires when a fifth of the instructions are FP32 or FP16 multiply-adds, ten for each lone add or
    multiply, with DRAM under 50%. Counters can't prove a matrix product, so confidence is low.
    """
    tensor, issue = profile.loads.of_path(Path.TENSOR), profile.loads.percent(Path.ISSUE)
    sms = profile.value(m.SM_COUNT)
    if tensor and profile.uses_tensor_cores:
        return Absent("the tensor cores are in use", (tensor.reading,))
    fused = profile.readings(m.operations_per_cycle("ffma"), m.operations_per_cycle("hfma"))
    lone = profile.readings(m.operations_per_cycle("fadd"), m.operations_per_cycle("fmul"))
    if not (tensor and fused and len(lone) == 2 and issue and sms):
        return None
    fma = max(fused, key=lambda reading: reading.value)
    share = min(1.0, fma.value / (issue / 100 * sms * _SCHEDULERS * m.WARP_SIZE))
    dot_products = fma.value >= _FMA_PER_OTHER * sum(reading.value for reading in lone)
    streaming = (profile.loads.percent(Path.DRAM) or 0) >= _DRAM_IDLE
    # The GTX 16 series reports the counter but has no tensor cores.
    lacks_them = "GTX" in (profile.launch.info.gpu or "")
    if share < _LEAST_FMA_SHARE or not dot_products or streaming or lacks_them:
        return Absent("the work doesn't suit this chip's tensor cores", (fma,))
    instructions = dict.fromkeys(INSTRUCTION_PATHS, _INSTRUCTIONS_LEFT)
    traffic = dict.fromkeys((Path.L1_DATA, Path.L1_REQUESTS, Path.MIO), _TRAFFIC_LEFT)
    return Found(
        summary=f"{share:.0%} of the instructions are multiply-adds, and the tensor cores are idle",
        evidence=(fma, tensor.reading),
        severity=percent("multiply-add share", share, "FMA rate / (issue rate x 32 lanes)"),
        fix="If this is a matrix product or convolution and TF32, BF16 or FP16 inputs are accurate "
        "enough, use cuBLAS, CUTLASS or `mma`.",
        relief=Relief(
            left=instructions | traffic,
            left_at_best=dict.fromkeys(Path, 0.1),
            time_left=_TRAFFIC_LEFT,
        ),
        confidence="low",
    )

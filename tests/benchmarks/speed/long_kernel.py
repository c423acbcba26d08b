"""A report of a kernel that is longer than any of which we have a recording.

nvcc compiles a long network of reactions, which takes the place of a recorded, shorter one. Each
instruction borrows the counters of a recorded one with the same opcode.
"""

import random
from collections import defaultdict
from functools import cache
from itertools import cycle
from pathlib import Path

from ncu_mcp.report.counters import EXECUTED
from ncu_mcp.report.readers.native.disassembly import disassemble
from ncu_mcp.report.readers.native.wire import Message
from ncu_mcp.sass.operation import parse_sass
from ncu_mcp.session import Session
from tests.support.listings import compile_cubin
from tests.support.report_files import field, prefixed, split_blocks, without

_SPECIES = 48
_KERNEL = """
__global__ void react(const double* in, const double* heat, double* out, double step, int steps) {
  int cell = blockIdx.x * blockDim.x + threadIdx.x, cells = gridDim.x * blockDim.x;
  double y[SPECIES], t = heat[cell], rate;
  for (int s = 0; s < SPECIES; ++s) y[s] = in[s * cells + cell];
  for (int i = 0; i < steps; ++i) {
REACTIONS
  }
  for (int s = 0; s < SPECIES; ++s) out[s * cells + cell] = y[s];
}
"""
# Field numbers of a block's header, a module, a result, a metric and one of its instances.
_SOURCES, _RESULTS, _PAYLOAD_SIZE = 1, 2, 5
_BINARY, _METRICS, _INSTANCES = 4, 13, 3
_KEY, _VALUE, _UINT64 = 1, 2, 5


def lengthened(recording, target, reactions):
    """Writes the report, and returns its number of instructions."""
    source = Path(target).with_suffix(".cu")
    source.write_text(_source(reactions))
    cubin = compile_cubin(source, "sm_90", "-lineinfo")
    with Session() as session:
        recorded = session.reports.open(recording).reader.code(0).instructions
    texts = disassemble(cubin, dict.fromkeys(cubin.functions, recorded[0].pc))
    lenders = _lenders(recorded, texts)
    start, blocks = split_blocks(recording)
    with Path(target).open("wb") as file:
        file.write(start)
        for header, block, payload in blocks:
            if header.integer(_SOURCES):
                message = without(payload[4:], _BINARY) + field(_BINARY, cubin.image)
            elif header.integer(_RESULTS):
                metrics = (_spread(its, lenders) for its in Message(payload[4:]).blobs(_METRICS))
                message = without(payload[4:], _METRICS)
                message += b"".join(field(_METRICS, its) for its in metrics)
            else:
                file.write(block)
                continue
            head = without(block[4 : -len(payload)], _PAYLOAD_SIZE)
            file.write(prefixed(head + field(_PAYLOAD_SIZE, 4 + len(message))) + prefixed(message))
    return len(texts)


def _source(reactions):
    chance, lines = random.Random(0), []
    for _ in range(reactions):
        a, b, c, d = (f"y[{s}]" for s in chance.sample(range(_SPECIES), 4))
        lines += [
            f"rate = step * exp({-chance.random()} * t) * {a} * {b} / (1 + {c});",
            f"if ({a} > rate) {{ {a} -= rate; {d} += rate; t += {chance.random()} * rate; }}",
        ]
    return _KERNEL.replace("SPECIES", str(_SPECIES)).replace("REACTIONS", "\n".join(lines))


def _lenders(recorded, texts):
    """For each new address, that of an instruction of the recorded main loop."""
    most = max(map(EXECUTED.of, recorded))
    by_opcode = defaultdict(list)
    for instruction in recorded:
        if EXECUTED.of(instruction) == most:
            by_opcode[parse_sass(instruction.sass).opcode].append(instruction.pc)
    turns = {opcode: cycle(pcs) for opcode, pcs in by_opcode.items()}
    return {
        pc: next(turns.get(parse_sass(sass).opcode, turns["DFMA"])) for pc, sass in texts.items()
    }


def _spread(metric, lenders):
    values = {
        instance.message(_KEY).integer(_UINT64): instance.blobs(_VALUE)[0]
        for instance in Message(metric).messages(_INSTANCES)
    }
    if values.keys().isdisjoint(lenders.values()):
        return bytes(metric)
    return without(metric, _INSTANCES) + b"".join(
        field(_INSTANCES, _key(pc) + field(_VALUE, values[lender]))
        for pc, lender in lenders.items()
        if lender in values
    )


@cache
def _key(pc):
    return field(_KEY, field(_UINT64, pc))

"""Decoding each distinct instruction once gives what nvdisasm prints for the whole cubin."""

import re
import subprocess

import pytest

from ncu_mcp.report.readers.native.disassembly import disassemble
from ncu_mcp.report.readers.native.nvdisasm import find_nvdisasm
from tests.source.compiled import ARCHITECTURES, cubin


def printed_by_nvdisasm(path, addresses):
    """By address, with each label replaced by its address."""
    whole = subprocess.check_output([find_nvdisasm(), "-c", "--no-dataflow", path], text=True)
    texts, labels = {}, {}
    for name, section in re.findall(
        r"\.section\s+\.text\.(\w+),(.*?)(?=\.section\s|\Z)", whole, re.S
    ):
        pc = addresses[name]
        for label, text in re.findall(r"^(\S+):$|/\*[0-9a-f]+\*/ +([^;\n]*);", section, re.M):
            if label:
                labels[label] = hex(pc)
            else:
                texts[pc], pc = " ".join(text.split()), pc + 16
    return {pc: re.sub(r"`\((\S+)\)", lambda m: labels[m[1]], its) for pc, its in texts.items()}


@pytest.mark.parametrize("architecture", ["sm_75", *ARCHITECTURES])
def test_the_instructions_and_their_targets_are_those_of_the_whole_cubin(architecture, tmp_path):
    compiled = cubin(architecture)
    (path := tmp_path / "k.cubin").write_bytes(compiled.image)
    addresses = {name: (i + 1) << 20 for i, name in enumerate(compiled.functions)}
    texts = disassemble(compiled, addresses)
    assert sum("BRA" in text for text in texts.values()) > 10
    assert texts == printed_by_nvdisasm(path, addresses)

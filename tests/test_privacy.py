import shlex

import pytest

from ncu_mcp.privacy import redact, redact_command


@pytest.mark.parametrize(
    "command",
    [
        "env TOKEN=private ./app",
        "env 'NOTE=a private note' ./app",
        "bash -c 'cd x && HF_TOKEN=private ./app'",
        "bash -c './app --api-key private'",
        "srun --export=FOO=private ./app",
        "docker run --env=TOK=private image",
        "python train.py api_key=private",
        "python train.py wandb.token=private",
        "srun -w private[01-04] ./app",
        "mpirun -H private ./app",
        "torchrun --master_addr=private train.py",
        "./app --master private",
        "./app private.corp.example:29500",
        "./app me@private:/data",
        "./app http://private/data",
    ],
)
def test_a_stored_command_keeps_its_secrets(command):
    assert "private" not in " ".join(redact_command(shlex.split(command)))


@pytest.mark.parametrize(
    "command",
    [
        "./conv --n=16 -w 2048 --impl=naive lr=0.1",
        "/opt/cuda/12.1.0.2/bin/app libcudnn-8.9.7.29 --server",
        "python train.py --tokenizer gpt2 --max-tokens 5",
    ],
)
def test_an_ordinary_command_is_left_alone(command):
    assert redact_command(command.split()) == tuple(command.split())


@pytest.mark.parametrize(
    "text", ["10.1.2.3/24", "10.1.2.3-40000", "IB/10.1.2.3", "fe80::10:1", "node10.1.example:29500"]
)
def test_addresses_are_hidden(text):
    assert "10" not in redact(f"connecting to {text} failed")


@pytest.mark.parametrize("text", ["kernel.cu:1234", "gemm.cuh:2048:12", "std::sort", "12:30:4567"])
def test_places_in_code_are_not_addresses(text):
    assert redact(text) == text

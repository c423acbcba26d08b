import shlex

import pytest

from ncu_mcp.privacy import names_a_secret, redact, redact_command, redact_output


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
        "python train.py --wandb-key private",
        "./app --passwd private",
        "./app -Password=private",
        "./app --apiKey private --n 3",
        "./app --auth private",
        "./app hf_private0123456789abcdef",
        "bash -c './app --n 3 --db.pass private'",
        "curl --header 'Authorization: Bearer private123'",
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
        "./conv -H 224 -W 224 N=4096 ALPHA=0.5",
        "python run.py hf_BertForMaskedLM_large --num-passes 3 --keep",
    ],
)
def test_an_ordinary_command_is_left_alone(command):
    assert redact_command(command.split()) == tuple(command.split())


@pytest.mark.parametrize(
    "text", ["10.1.2.3/24", "10.1.2.3-40000", "IB/10.1.2.3", "fe80::10:1", "node10.1.example:29500"]
)
def test_addresses_are_hidden(text):
    assert "10" not in redact_output(f"connecting to {text} failed")


@pytest.mark.parametrize("text", ["kernel.cu:1234", "gemm.cuh:2048:12", "std::sort", "12:30:4567"])
def test_places_in_code_are_not_addresses(text):
    assert redact_output(text) == text


@pytest.mark.parametrize("command", ["env A=1 N=4096 ./app", "mpirun -x N=4096 a", "a --key 4096"])
def test_a_number_is_hidden_if_it_is_a_variable_or_a_secret(command):
    assert "4096" not in " ".join(redact_command(command.split()))


def test_the_names_of_secrets():
    secret = "DB_PASS GH_PAT OPENAI_APIKEY PGPASSWORD MYSQL_PWD AWS_SECRET_ACCESS_KEY SENTRY_DSN"
    ordinary = "PATH PWD OLDPWD LD_LIBRARY_PATH TOKENIZERS_PARALLELISM GIT_AUTHOR_NAME"
    assert list(filter(names_a_secret, f"{secret} {ordinary}".split())) == secret.split()


def test_output_loses_its_named_secrets_and_keeps_its_figures():
    shown = redact_output('--passwd hunter2 {"api_key": "abcd"} time per token: 12.5 ms')
    assert shown == '--passwd <hidden> {"api_key": <hidden>} time per token: 12.5 ms'


@pytest.mark.parametrize("name", ["step:1000", "model.layer3:2048", "key=4", "train_step"])
def test_a_name_that_can_be_selected_is_left_alone(name):
    assert redact(name, hosts=["train"]) == name

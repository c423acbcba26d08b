"""A program that leaves all its GPU work to a child process, as a model server does."""

import multiprocessing
import sys


def work() -> None:
    import torch

    x = torch.randn(8192, 4096, device="cuda")
    for _ in range(300):
        torch.softmax(x, dim=1)
    torch.cuda.synchronize()


if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=work)
    child.start()
    child.join()
    sys.exit(child.exitcode)

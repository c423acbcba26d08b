"""What the native reader can do on a damaged report. These run in the worker."""

import os


def crash(action, index):
    os.abort()


def hang(action, index):
    sum(range(10**18))  # holds the GIL, as native code does

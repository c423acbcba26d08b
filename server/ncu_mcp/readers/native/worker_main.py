"""The worker process: answers pickled requests, so that a native crash costs one call."""

import os
import pickle
import sys
from typing import Any

import ncu_report


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the native code prints must stay off the pipe
    loaded: object = None
    actions: list[tuple[Any, int]] = []
    while True:
        try:
            path, stamp, function, indexes, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            if loaded != (path, stamp):
                context = ncu_report.load_report(path)
                actions = [(part, i) for part in context for i in range(part.num_actions())]
                loaded = (path, stamp)
            reply: object = [
                function(actions[index][0].action_by_idx(actions[index][1]), index, *arguments)
                for index in (range(len(actions)) if indexes is None else indexes)
            ]
        except Exception as error:
            reply = f"{type(error).__name__}: {error}"
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()

"""Ask a slow program each question once in a run, in whichever process needs the answer first.

Nothing is kept between runs, so every answer comes from today's code and the real program.
"""

import hashlib
import os
import pickle
import uuid
from pathlib import Path

FOLDER_VARIABLE = "NCU_MCP_TESTS_ANSWERS"


def once(question, ask):
    """`repr(question)` must hold all that the answer depends on. An error is not kept."""
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return ask()
    path = Path(folder, hashlib.sha256(repr(question).encode()).hexdigest())
    if not path.exists():
        # With no lock, a process that a test kills or stops holds up no other.
        draft = path.with_name(uuid.uuid4().hex)
        draft.write_bytes(pickle.dumps(ask()))
        draft.replace(path)
    return pickle.loads(path.read_bytes())

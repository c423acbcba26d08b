"""What shells, terminals and logs do to a page of output. Each takes the text and a `Random`."""

import itertools
import textwrap

MARKS = [
    "\n\n... [{} characters truncated] ...\n\n",
    "\n... [{} lines truncated] ...\n",
    "…{} tokens truncated…",
    "\n[... omitted {} of 9000 lines ...]\n",
    "\n<output clipped>\n",
    "\n...\n",
]
PREFIXES = [
    *("[rank{rank}]: ", "[default{rank}]:", "[{rank}]", "[{rank}] ", "{rank:2}: ", "node{rank}: "),
    *("[1,{rank}]<stdout>:", "trainer-{rank}  | ", "(Worker pid=41{rank}) "),
    "build\tProfile {rank}\t2026-01-02T03:04:05.{line:07}Z ",
    "[2026-01-02 03:04:05,{line:06}] INFO rank={rank} ",
    *("run{rank}.log:{line}:", "#{rank} {line}.25 "),
]
PLAIN_PREFIXES = ["> ", ">> ", "# ", "// ", "-- ", " * ", "+", "    ", "\t", "{line:6}\t"]
PLAIN_PREFIXES += [
    "{line:6}→",
    "{level}:root:",
    "[{level:8}] ",
    "12:00:01 | {level:8} | ",
    "{level[0]}0102 03:04:05.{line:06} 41 run.py:7] ",
]
OUTPUT = ["step 12: loss 0.25", "42", "Duration: 3 ms", "Threads 8", "done", "-" * 20, '1,2,"3']


def prefixed(text, prefix, rank=0):
    lines = enumerate(text.splitlines(keepends=True), 1)
    return "".join(
        prefix.format(rank=rank, line=number, level="INFO" if number % 7 != 1 else "WARNING") + line
        for number, line in lines
    )


def _cut(text, rng, in_lines=False):
    """What is left before and after a cut of any length, between lines or within them."""
    pieces = text.splitlines(keepends=True) if in_lines or rng.random() < 0.5 else text
    start = rng.randrange(len(pieces))
    end = (
        start
        + 1
        + int(
            len(pieces) ** rng.random()
            if rng.random() < 0.5
            else rng.randrange(len(pieces) - start)
        )
    )
    return "".join(pieces[:start]), "".join(pieces[end:])


def cut_with_a_mark(text, rng):
    head, tail = _cut(text, rng)
    return head + rng.choice(MARKS).format(len(text) - len(head + tail)) + tail


def cut_without_a_mark(text, rng, in_lines=False):
    return "".join(_cut(text, rng, in_lines))


def keep_the_start(text, rng):
    return _cut(text, rng)[0] + rng.choice(["", "\n"])


def keep_the_end(text, rng):
    return _cut(text, rng)[1]


def wrap(text, rng):
    width, in_words = rng.randrange(30, 200), rng.random() < 0.6

    def parts(line):
        if in_words:
            return [line[i : i + width] for i in range(0, len(line), width)]
        return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)

    return "\n".join(part for line in text.split("\n") for part in parts(line) or [""])


def add_output(text, rng):
    for _ in range(rng.choice([1, 1, 5])):
        at = rng.randrange(len(text))
        at = text.rfind("\n", 0, at) + 1 if rng.random() < 0.5 else at
        text = f"{text[:at]}{rng.choice(OUTPUT)}\n{text[at:]}"
    return text


def interleave(texts, rng, in_lines=False):
    """As processes that share a terminal print: by lines, or by buffers of one size."""
    if in_lines or rng.random() < 0.5:
        size, texts = rng.choice([1, 3, 20, 100]), [t.splitlines(keepends=True) for t in texts]
    else:
        size = rng.choice([512, 1024, 4096, 8192])
    queues = [["".join(t[i : i + size]) for i in range(0, len(t), size)] for t in texts]
    turns = itertools.cycle(queues) if rng.random() < 0.5 else iter(lambda: rng.choice(queues), 0)
    mixed = []
    while any(queues):
        if queue := next(turns):
            mixed.append(queue.pop(0))
    return "".join(mixed)

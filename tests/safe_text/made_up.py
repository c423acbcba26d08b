"""Made-up program logs, model-labelled. A log is a paragraph of a file in `logs/`.

`«text»` must be hidden, and all else must stay. `«kind*length»` stands for a random string, so that
the repository holds nothing that looks like a live credential. `⇥` is a tab, and `␛` an escape.
"""

import random
import re
import string
from pathlib import Path

ALPHABETS = {
    "hex": "0123456789abcdef",
    "digit": string.digits,
    "lower": string.ascii_lowercase + string.digits,
    "upper": string.ascii_uppercase + string.digits,
    "mixed": string.ascii_letters + string.digits,
    "base64": string.ascii_letters + string.digits + "+/",
}
_RANDOM = re.compile(rf"({'|'.join(ALPHABETS)})\*(\d+)")
_MARKS = {"⇥": "\t", "␛": "\x1b", "¦": ""}  # the last parts a marker that scanners look for


def logs(name, seed=0):
    """Each log as the program printed it, and the secrets in it."""
    chance = random.Random(seed)
    text = (Path(__file__).parent / "logs" / name).read_text(encoding="utf-8")
    text = _RANDOM.sub(lambda m: "".join(chance.choices(ALPHABETS[m[1]], k=int(m[2]))), text)
    for log in text.translate(str.maketrans(_MARKS)).strip().split("\n\n"):
        yield re.sub("[«»]", "", log), re.findall("«(.*?)»", log)


def leaked(secrets, shown):
    """A part of a secret counts, from a whole word or eight characters up."""

    def parts(secret):
        return (word[i : i + 8] for word in secret.split() for i in range(max(len(word) - 7, 1)))

    return [secret for secret in secrets if any(part in shown for part in parts(secret))]


def lost(log, secrets, shown):
    """The words that were no secret, and are gone."""
    for secret in sorted(secrets, key=len, reverse=True):
        log = log.replace(secret, " ")
    words = re.findall(r"\w+", re.sub(r"\x1b\[[\d;]*m", "", log))
    kept = re.findall(r"\w+", shown)
    return [word for word in dict.fromkeys(words) if kept.count(word) < words.count(word)]

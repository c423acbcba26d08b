"""Which folder a server works in, given the roots that its client names."""

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname


def project_folder(root_uris: Iterable[str], started_in: Path) -> Path:
    """The first root, unless the server was started inside one.

    A root that doesn't exist here is on the client's machine, as when the server runs over ssh.
    """
    urls = [url for url in map(urlsplit, root_uris) if url.netloc in ("", "localhost")]
    named = [url2pathname(url.path) for url in urls] or [os.environ.get("CLAUDE_PROJECT_DIR", "")]
    roots = [Path(name).resolve() for name in named if os.path.isdir(name)]  # noqa: PTH112
    if not roots or any(started_in.is_relative_to(root) for root in roots):
        return started_in
    return roots[0]

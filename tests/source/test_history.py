import os
import subprocess

import pytest

from ncu_mcp.report.model import Frame, Instruction, KernelCode
from ncu_mcp.source import git as git_module
from ncu_mcp.source.cache import SourceCache
from ncu_mcp.source.checkout import Checkout
from ncu_mcp.source.files import SourceFiles
from ncu_mcp.source.notes import describe_file, line_note
from tests.source.test_files import HOT, TEXT, write

RECORDED = "/build/src/scale.cu"
LONGER = "// one\n" + TEXT.replace("    int i", "    by += 1;\n    int i")


def git(repository, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    clean = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", repository, *identity, *arguments]
    return subprocess.check_output(command, env=clean, text=True).strip()


def commit(repository, text, name="src/scale.cu"):
    write(repository / name, text)
    git(repository, "add", "-A")
    git(repository, "commit", "-qm", "Change")
    return git(repository, "rev-parse", "HEAD")


def find(root, size=None, embedded=None, recorded=RECORDED, cache=None):
    code = KernelCode(
        tuple(Instruction(line, {}, None, (Frame(recorded, line),)) for line in (2, 4, 5)),
        sources={recorded: embedded} if embedded else {},
        source_sizes={recorded: size or len(TEXT)},
    )
    return SourceFiles(code, "scale", Checkout(root), cache or SourceCache())


def look(root, **record):
    """The hot line, and what is said of its file."""
    file = find(root, **record).with_revision(record.get("recorded", RECORDED))
    return file.line(4), describe_file(file, Checkout(root))


def commits(described):
    return [revision.commit for revision in described.revisions]


@pytest.fixture
def repository(tmp_path):
    git(tmp_path, "init", "-q", "repository")
    return tmp_path / "repository"


@pytest.fixture
def built(repository):
    """The commit that was built. The file has changed since."""
    first = commit(repository, TEXT)
    commit(repository, LONGER)
    return first


@pytest.mark.parametrize("folder", [".", "src"])
def test_a_size_names_a_likely_commit_and_the_line_is_followed(repository, built, folder):
    line, file = look(repository / folder)
    assert (line.number, line.text, line.is_edited) == (6, HOT, False)
    assert (commits(file), file.matched_by, file.state) == ([built], "size", "mismatched")
    assert "probably" in file.note and built[:10] in file.note


def test_the_history_is_searched_again_only_after_it_changes(repository, monkeypatch):
    searches, search, cache = [], git_module.Git._search, SourceCache()
    monkeypatch.setattr(git_module.Git, "_search", lambda *its: searches.append(1) or search(*its))
    commit(repository, LONGER)
    assert [commits(look(repository, cache=cache)[1]) for _ in range(2)] == [[], []]
    built = commit(repository, TEXT)
    write(repository / "src/scale.cu", LONGER)
    assert (commits(look(repository, cache=cache)[1]), len(searches)) == ([built], 2)


def test_an_edited_line_shows_the_text_that_was_built(repository, built):
    write(repository / "src/scale.cu", LONGER.replace("i * 32", "i"))
    line, _ = look(repository)
    assert (line.number, line.text, line.is_edited) == (6, HOT, True)
    note = line_note(find(repository)[RECORDED], line)
    assert note == f"edited since; text from commit {built[:10]}, matched by size"


def test_the_reports_copy_names_a_commit_for_certain(repository, built):
    commit(repository, TEXT.replace("32", "64"))
    _, file = look(repository, embedded=TEXT)
    assert (commits(file), file.matched_by) == ([built], "text")
    assert "probably" not in file.note


def test_versions_of_one_size_give_only_the_lines_that_they_share(repository, built):
    other = commit(repository, TEXT.replace("32", "64"))
    commit(repository, LONGER)
    line, file = look(repository)
    assert (commits(file), line.text) == ([other, built], None)
    assert find(repository)[RECORDED].line(3).text == "    int i = threadIdx.x;"


def test_a_size_that_agrees_by_chance_is_not_taken(repository):
    commit(repository, "\n\n" + TEXT[2:])
    commit(repository, LONGER)
    line, file = look(repository)
    assert (commits(file), line.text) == ([], None)
    assert "uncommitted" in file.note


def test_a_namesake_in_another_folder_is_not_taken(repository):
    commit(repository, TEXT, "other/scale.cu")
    commit(repository, LONGER)
    assert not look(repository)[1].revisions


@pytest.mark.parametrize("name", ["lib/scale.cu", "src/renamed é.cu"])
@pytest.mark.parametrize("embedded", [None, TEXT])
def test_a_renamed_file_is_followed(repository, built, name, embedded):
    (repository / "src/scale.cu").unlink()
    commit(repository, LONGER, name)
    line, file = look(repository, embedded=embedded)
    assert (file.file, line.number, line.text, commits(file)) == (name, 6, HOT, [built])
    assert file.revisions[0].file == "src/scale.cu"


def test_a_removed_file_keeps_its_text(repository, built):
    (repository / "src/scale.cu").unlink()
    line, file = look(repository)
    assert (file.state, line.number, line.text, commits(file)) == ("not_found", 4, HOT, [built])


def test_a_windows_build_is_found(repository, built):
    size = len(TEXT.replace("\n", "\r\n"))
    assert commits(look(repository, size=size, recorded=r"D:\App\Src\Scale.cu")[1]) == [built]


def test_a_version_that_only_a_merge_has_is_found(repository):
    commit(repository, "// base\n")
    git(repository, "checkout", "-qb", "side")
    commit(repository, "// side\n")
    git(repository, "checkout", "-q", "-")
    commit(repository, "// main\n")
    git(repository, "merge", "-q", "--no-commit", "-s", "ours", "side")
    merge = commit(repository, TEXT)
    commit(repository, LONGER)
    assert commits(look(repository)[1]) == [merge]


def test_a_worktree_and_a_nested_repository_have_their_history(repository, built, tmp_path):
    git(repository, "worktree", "add", "-q", tmp_path / "outer/tree")
    assert commits(look(tmp_path / "outer/tree")[1]) == [built]
    assert commits(look(tmp_path / "outer")[1]) == [built]


def test_history_outside_the_root_is_not_read(repository, built):
    (repository / "docs").mkdir()
    line, file = look(repository / "docs")
    assert (line.text, file.revisions) == (None, [])


def test_a_file_that_is_not_source_is_not_read(repository):
    commit(repository, TEXT, "src/keys.json")
    assert look(repository, recorded="/build/src/keys.json")[0].text is None


def test_a_shallow_clone_says_so(repository, built, tmp_path):
    git(tmp_path, "clone", "-q", "--depth=1", repository.as_uri(), "clone")
    git(tmp_path / "clone", "worktree", "add", "-q", tmp_path / "tree")
    for name in ("clone", "tree"):
        assert "shallow" in look(tmp_path / name)[1].note


def test_without_git_or_time_the_reply_says_why(repository, built, monkeypatch):
    monkeypatch.setattr(git_module, "SECONDS", 0)
    assert "too long" in look(repository)[1].note
    monkeypatch.setenv("PATH", "")
    assert "git is not installed" in look(repository)[1].note


def test_unchanged_sources_start_no_git(repository, built, monkeypatch):
    write(repository / "src/scale.cu")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("git was started"))
    assert look(repository)[1].state == "unverified"
    assert look(repository, embedded=TEXT)[1].state == "same"
    assert look(repository, recorded="/usr/local/cuda/include/mma.h")[1].state == "not_found"
    assert find(repository, embedded=LONGER)[RECORDED].state == "differs"


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def marking_program(tmp_path):
    program = write(tmp_path / "mark", f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    return program


def test_nothing_configured_runs_and_nothing_changes(repository, built, tmp_path):
    (repository / "src/scale.cu").unlink()
    write(repository / ".gitattributes", "* filter=mark diff=mark\n")
    commit(repository, LONGER, "src/renamed.cu")
    signature = "\ngpgsig -----BEGIN PGP SIGNATURE-----\n -----END PGP SIGNATURE-----\n\n"
    signed = git(repository, "cat-file", "commit", built).replace("\n\n", signature)
    signed = git(repository, "hash-object", "-wt", "commit", write(tmp_path / "signed", signed))
    git(repository, "branch", "signed", signed)
    program = marking_program(tmp_path)
    keys = "core.fsmonitor core.pager pager.log diff.external gpg.program diff.mark.textconv"
    for key in [*keys.split(), "diff.mark.command", "filter.mark.clean", "filter.mark.smudge"]:
        git(repository, "config", key, program)
    for key in ("log.showSignature", "log.follow", "diff.relative", "color.ui"):
        git(repository, "config", key, "always" if key == "color.ui" else "true")
    before = snapshot(tmp_path)
    line, file = look(repository)
    assert (file.file, line.text) == ("src/renamed.cu", HOT)
    assert snapshot(tmp_path) == before


def test_a_partial_clone_fetches_nothing(repository, built, tmp_path):
    git(repository, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", repository.as_uri(), "clone")
    git(tmp_path / "clone", "config", "remote.origin.uploadpack", marking_program(tmp_path))
    before = snapshot(tmp_path)
    assert "nothing is fetched" in look(tmp_path / "clone")[1].note
    assert snapshot(tmp_path) == before

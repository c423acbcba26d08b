import os
from pathlib import Path

import pytest

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import Frame, Instruction, KernelCode
from ncu_mcp.source.cache import SourceCache
from ncu_mcp.source.checkout import Checkout, choose_root
from ncu_mcp.source.files import SourceFiles
from ncu_mcp.source.line_map import LineMap

TEXT = """\
#include <cstdio>
__global__ void scale(float* data, float by) {
    int i = threadIdx.x;
    data[i * 32] *= by;
}
int main() { return 0; }
"""
HOT = "    data[i * 32] *= by;"


def write(path, text=TEXT):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def find(root, recorded="/build/src/scale.cu", embedded=None, size=None):
    code = KernelCode(
        tuple(Instruction(line, {}, None, (Frame(recorded, line),)) for line in (2, 4, 5)),
        sources={recorded: embedded} if embedded else {},
        source_sizes={recorded: size} if size else {},
    )
    return SourceFiles(code, "scale", Checkout(root), SourceCache())[recorded]


@pytest.mark.parametrize(
    "recorded",
    ["/home/me/app/gpu/src/scale.cu", r"D:\App\GPU\Src\Scale.cu", "/b/gpu/build/../src/./scale.cu"],
)
def test_the_longest_suffix_wins(tmp_path, recorded):
    for name in ("scale.cu", "cpu/src/scale.cu", "deep/gpu/src/scale.cu"):
        write(tmp_path / name)
    file = find(tmp_path, recorded)
    assert (file.name, file.state) == ("deep/gpu/src/scale.cu", "unverified")


def test_a_tie_lists_the_candidates_unless_the_content_settles_it(tmp_path):
    write(tmp_path / "a/scale.cu", TEXT.replace("32", "4"))
    write(tmp_path / "b/scale.cu")
    tie = find(tmp_path)
    assert (tie.state, tie.candidates) == ("ambiguous", ("a/scale.cu", "b/scale.cu"))
    assert tie.line(4).text is None
    assert find(tmp_path, embedded=TEXT).name == "b/scale.cu"
    assert find(tmp_path, size=len(TEXT)).name == "b/scale.cu"


@pytest.mark.parametrize(
    "saved",
    [TEXT.replace("\n", "\r\n"), "\ufeff" + TEXT, TEXT.replace("    ", "\t"), TEXT + "\n\n"],
    ids=["crlf", "bom", "tabs", "blank-end"],
)
def test_how_a_file_is_saved_is_no_difference(tmp_path, saved):
    write(tmp_path / "scale.cu", saved)
    file = find(tmp_path, embedded=TEXT)
    assert (file.state, file.line(4).text.strip()) == ("same", HOT.strip())


def test_latin_1_and_a_form_feed_move_no_line(tmp_path):
    write(tmp_path / "scale.cu", TEXT.replace("<cstdio>", "<cstdio> // é\f").encode("latin-1"))
    assert find(tmp_path).line(4).text == HOT


def test_lines_are_translated_through_the_diff(tmp_path):
    write(tmp_path / "scale.cu", "// one\n// two\n" + TEXT.replace("threadIdx.x", "blockIdx.x"))
    file = find(tmp_path, embedded=TEXT)
    moved, edited = file.line(4), file.line(3)
    assert (file.state, moved.number, moved.text, moved.is_edited) == ("differs", 6, HOT, False)
    assert (edited.number, edited.text, edited.is_edited) == (5, "    int i = threadIdx.x;", True)


def test_moved_code_is_followed():
    old = ["hot();", "first();", "second();", "third();"]
    assert LineMap(old, [*old[1:], old[0]]).translate(1) == (4, False)


def test_another_file_of_the_same_name_is_not_taken(tmp_path):
    write(tmp_path / "scale.cu", "void other() {\n  puts(1);\n  puts(2);\n  puts(3);\n}\n")
    file = find(tmp_path, embedded=TEXT)
    assert (file.state, file.line(4).text) == ("not_found", HOT)


def test_with_no_copy_a_kernel_that_moved_whole_is_found_again(tmp_path):
    write(tmp_path / "scale.cu", "// a licence\n\n" + TEXT)
    file = find(tmp_path, size=len(TEXT))
    assert (file.state, file.line(4).number, file.line(4).text) == ("mismatched", 6, HOT)


def test_with_no_copy_a_changed_kernel_gets_no_text(tmp_path):
    write(tmp_path / "scale.cu", TEXT.replace("    int i", "    by += 1;\n    int i"))
    file = find(tmp_path, size=len(TEXT))
    assert (file.state, file.line(4).number, file.line(4).text) == ("mismatched", 4, None)


def test_a_windows_build_of_the_same_file_has_the_right_size(tmp_path):
    write(tmp_path / "scale.cu")
    assert find(tmp_path, size=len(TEXT.replace("\n", "\r\n"))).has_compiled_size


def test_a_toolkit_header_is_not_matched_by_name_alone(tmp_path):
    write(tmp_path / "barrier.h")
    assert find(tmp_path, "/usr/local/cuda/include/cuda/std/barrier.h").state == "not_found"


def test_nothing_outside_the_root_or_that_is_not_source_is_read(tmp_path):
    root = tmp_path / "root"
    outside = write(tmp_path / "root-too/outside.cu")
    secrets = [write(root / name) for name in (".env", "id_rsa", "server.pem", "keys.json")]
    (root / "link.cu").symlink_to(outside)
    (root / "linked").symlink_to(outside.parent)
    (root / "disguised.cu").symlink_to(root / ".env")
    (root / "loop.cu").symlink_to(root / "loop.cu")
    os.mkfifo(root / "pipe.cu")
    names = ["link.cu", "linked/outside.cu", "disguised.cu", "loop.cu", "pipe.cu", "nul\0.cu"]
    for recorded in [outside, *secrets, *(root / n for n in names), "../root-too/outside.cu"]:
        assert find(root, str(recorded)).line(4).text is None, recorded


def test_a_link_within_the_root_is_followed(tmp_path):
    (tmp_path / "scale.cu").symlink_to(write(tmp_path / "real/kernel.cu"))
    assert find(tmp_path).line(4).text == HOT


def test_a_remembered_listing_sees_a_new_file(tmp_path):
    write(tmp_path / "src/other.cu")
    for folder in (tmp_path, tmp_path / "src"):
        os.utime(folder, (0, 0))
    cache = SourceCache()
    assert cache.checkout(tmp_path).matches("/x/scale.cu") == (0, [])
    added = write(tmp_path / "src/scale.cu")
    assert cache.checkout(tmp_path).matches("/x/scale.cu") == (1, [added])


def test_the_default_root(tmp_path, monkeypatch):
    project = write(tmp_path / "home/project/a.cu").parent
    monkeypatch.setenv("HOME", str(project.parent))
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    for folder, root in [(project, project), (project.parent, None), (Path("/"), None)]:
        monkeypatch.chdir(folder)
        assert choose_root(None) == root
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project))
    assert choose_root(None) == project
    with pytest.raises(NcuMcpError, match="not a folder"):
        choose_root(str(tmp_path / "absent"))

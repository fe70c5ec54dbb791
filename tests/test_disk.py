import errno
import subprocess
import sys
import threading

import pytest

from innocap import disk
from innocap.errors import InnocapError

HALF_A_FOLDER = """
import sys
from innocap import disk
with disk.draft(sys.argv[1]) as folder:
    folder.mkdir()
    (folder / "half").write_text("half")
    print(flush=True)
    input()
"""


def half_written(target):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", HALF_A_FOLDER, target], **pipes)
    process.stdout.readline()
    return process


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def write(target, text="new", **options):
    with disk.draft(target, **options) as file:
        file.write_text(text)


def test_a_draft_appears_whole_under_new_parents(tmp_path):
    target = tmp_path / "a" / "b" / "page.html"
    with disk.draft(target) as file:
        assert file.name == "page.html"
        file.write_text("new")
        assert not (tmp_path / "a").exists()
    assert (target.read_text(), names(tmp_path)) == ("new", ["a"])


def test_only_an_empty_folder_or_a_file_to_overwrite_gives_way(tmp_path):
    (tmp_path / "run").mkdir()
    with pytest.raises(InnocapError, match="is a folder"):
        write(tmp_path / "run")
    with disk.draft(tmp_path / "run") as folder:
        folder.mkdir()
        (folder / "page").write_text("old")
    for taken, overwrite in [("run", True), ("run/page", False)]:
        with pytest.raises(InnocapError, match="already exists"):
            write(tmp_path / taken, overwrite=overwrite)
    write(tmp_path / "run/page", overwrite=True)
    assert (tmp_path / "run/page").read_text() == "new"
    with pytest.raises(InnocapError, match="is not a folder"):
        write(tmp_path / "run/page/below")


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InnocapError, match="already exists"), disk.draft(tmp_path / "a") as file:
        file.write_text("slow")
        write(tmp_path / "a", "quick")
    assert (tmp_path / "a").read_text() == "quick"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write(tmp_path / "page", "old")
    with (
        pytest.raises(InnocapError, match=r"cannot write .*page: No space left; make room"),
        disk.draft(tmp_path / "page", overwrite=True) as file,
    ):
        file.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left")
    assert ((tmp_path / "page").read_text(), names(tmp_path)) == ("old", ["page"])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_sigterm_leaves_nothing(tmp_path):
    with half_written(tmp_path / "run") as process:
        process.terminate()
        assert process.wait() == 143
    assert names(tmp_path) == []


def test_the_next_draft_removes_a_killed_one_but_not_a_live_one(tmp_path):
    with half_written(tmp_path / "run") as process:
        write(tmp_path / "page")
        assert len(list(tmp_path.glob("*/run/half"))) == 1
        process.kill()
    write(tmp_path / "run")
    assert names(tmp_path) == ["page", "run"]


def test_a_file_that_is_open_elsewhere_is_waited_for(tmp_path):
    """Windows refuses both moves while the file is open."""
    write(tmp_path / "page", "old")
    threading.Timer(0.3, (tmp_path / "page").open().close).start()
    write(tmp_path / "page", overwrite=True)
    with disk.draft(tmp_path / "run") as folder:
        folder.mkdir()
        threading.Timer(0.3, (folder / "held").open("w").close).start()
    assert (tmp_path / "page").read_text() == "new"
    assert (tmp_path / "run/held").exists()


def test_editing_keeps_a_last_byte_that_windows_takes_for_the_end_of_a_text(tmp_path):
    (tmp_path / "chunk").write_bytes(b"data\x1a")
    with disk.edit(tmp_path / "chunk"):
        pass
    assert (tmp_path / "chunk").read_bytes() == b"data\x1a"

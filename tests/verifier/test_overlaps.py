"""A change that overlaps another is kept or raises, and a failed write loses nothing."""

import asyncio
import errno
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import soundfile

from sklearn_tdsv import ConflictError, PassphraseVerifier

load, editing = PassphraseVerifier.load, PassphraseVerifier.editing
NEW = [f"user{n:02}" for n in range(8)]


def test_twenty_enroll_commands_at_once_lose_nobody(verifier, takes_of, tmp_path):
    soundfile.write(tmp_path / "take.wav", *takes_of(0)[0].source)
    command = [sys.executable, "-m", "sklearn_tdsv", "enroll", tmp_path / "shared.tdsv"]
    names = [f"user{n:02}" for n in range(20)]
    processes = [subprocess.Popen([*command, name, tmp_path / "take.wav"]) for name in names]
    assert [process.wait() for process in processes] == [0] * 20
    assert load(tmp_path / "shared.tdsv").names_ == names


@pytest.mark.parametrize("name", ["version1.tdsv", "version2.tdsv"])
def test_processes_that_load_and_save_lose_nobody(data_folder, tmp_path, name):
    path = shutil.copy(data_folder / name, tmp_path / "voices.tdsv")
    script = """
import sys, sklearn_tdsv
path, who = sys.argv[1:]
for n in range(10):
    verifier = sklearn_tdsv.PassphraseVerifier.load(path)
    if not n:
        print(flush=True), input()
    verifier.enroll(f"{who}{n}", verifier.get_voiceprint("alice")).save(path)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [
        subprocess.Popen([sys.executable, "-c", script, path, who], **pipes) for who in "xy"
    ]
    for process in processes:  # Both have loaded before anybody saves.
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    load(path).remove("bob").save(path)
    for process in processes:
        process.communicate()
        assert process.returncode == 0
    assert load(path).names_ == ["alice", *(f"{who}{n}" for who in "xy" for n in range(10))]


@pytest.mark.parametrize("how", ["editing", "load and save", "one verifier"])
def test_threads_lose_nobody(saved, voiceprint, how):
    shared = load(saved)

    def enroll(name):
        if how == "editing":
            with editing(saved) as verifier:
                verifier.enroll(name, voiceprint)
        else:
            (shared if how == "one verifier" else load(saved)).enroll(name, voiceprint).save(saved)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(enroll, NEW))
    assert load(saved).names_ == ["alice", "bob", *NEW]


@pytest.mark.parametrize("exists", [True, False])
def test_coroutines_lose_nothing_and_never_wait(saved, voiceprint, exists):
    path = saved if exists else saved.with_name("new.tdsv")

    async def change(name, barrier):
        with editing(path) as verifier:
            await barrier.wait()  # Every block is open at once.
            verifier.remove(name) if name == "bob" else verifier.enroll(name, voiceprint)

    async def main(names):
        barrier = asyncio.Barrier(len(names))
        await asyncio.gather(*(change(name, barrier) for name in names))

    asyncio.run(main(["bob"] * exists + NEW))
    assert load(path).names_ == ["alice"] * exists + NEW


def test_nested_blocks_are_both_kept_or_the_outer_raises(saved, voiceprint):
    with editing(saved) as outer:
        outer.enroll("carol", voiceprint)
        with editing(saved) as inner:
            inner.remove("alice")
    assert load(saved).names_ == ["bob", "carol"]
    with pytest.raises(ConflictError, match="'bob'"), editing(saved) as outer:
        outer.enroll("dave", voiceprint).enroll("bob", voiceprint, replace=True)
        with editing(saved) as inner:
            inner.remove("bob")
    assert load(saved).names_ == ["carol"]


def test_a_block_that_raises_saves_nothing(saved):
    with pytest.raises(KeyError), editing(saved) as verifier:
        verifier.remove("alice")
        raise KeyError
    assert load(saved).names_ == ["alice", "bob"]


def test_a_stale_verifier_never_brings_back_a_removed_person(verifier, saved, voiceprint, takes_of):
    stale, follower = load(saved), load(saved).add_takes("alice", takes_of(0)[3:])
    assert stale.verify("alice", takes_of(0)[3])
    load(saved).remove("alice").save(saved)
    with pytest.raises(ValueError, match="Nobody is enrolled as 'alice'"):
        stale.verify("alice", takes_of(0)[3])
    stale.enroll("carol", voiceprint).save(saved)
    with pytest.raises(ConflictError):
        follower.save(saved)
    verifier.save(saved)  # It wrote the file, and never loaded it.
    assert verifier.names_ == load(saved).names_ == ["bob", "carol"]


@pytest.mark.parametrize("name", ["version1.tdsv", "version2.tdsv"])
def test_a_copy_that_missed_a_change_is_not_trusted(data_folder, tmp_path, name):
    stale = load(path := shutil.copy(data_folder / name, tmp_path / "voices.tdsv"))
    shutil.copy(path, tmp_path / "copy").replace(path)
    load(path).remove("alice").save(path)
    path.rename(tmp_path / "moved")
    for act in (
        lambda: stale.verify("alice", data_folder / "version1.flac"),
        lambda: stale.save(path),
    ):
        with pytest.raises(ConflictError, match="now gone"):
            act()
    assert not path.exists()


def test_a_file_that_was_deleted_or_renamed_is_written_again(verifier, saved, voiceprint):
    for name in ("carol", "dave"):
        saved.replace(saved.with_name("published"))
        verifier.enroll(name, voiceprint).save(saved)
    verifier.remove("bob").save(saved)
    saved.unlink()
    verifier.save(saved)
    assert load(saved).names_ == ["alice", "carol", "dave"]


@pytest.mark.parametrize("name", ["version1.tdsv", "version2.tdsv"])
def test_a_removal_is_seen_after_the_file_was_replaced_and_then_moved(data_folder, tmp_path, name):
    stale = load(path := shutil.copy(data_folder / name, tmp_path / "voices.tdsv"))
    shutil.copy(path, tmp_path / "copy").replace(path)
    load(path).remove("alice").save(path)
    assert stale.names_ == ["bob"]
    path.rename(tmp_path / "moved")
    assert stale.names_ == ["bob"]


def test_two_changes_to_one_name_or_to_the_rate_conflict(saved, takes_of):
    first, second, third = (load(saved) for _ in range(3))
    second.enroll("carol", takes_of(3)[:3])
    first.enroll("carol", takes_of(2)[:3]).set_params(false_accept_rate=0.005).save(saved)
    with pytest.raises(ConflictError, match="'carol'"):
        second.save(saved)
    with pytest.raises(ConflictError, match="'carol'"):
        second.remove("carol").save(saved)
    third.remove("bob").save(saved)
    with pytest.raises(ConflictError, match="settings"):
        third.set_params(false_accept_rate=0.05).save(saved)
    assert load(saved).false_accept_rate == 0.005 and load(saved).verify("carol", takes_of(2)[3])


@pytest.mark.parametrize("name", ["version1.tdsv", "version2.tdsv"], ids=["migration", "write"])
def test_a_killed_process_loses_nothing(data_folder, tmp_path, name):
    path = shutil.copy(data_folder / name, tmp_path / "voices.tdsv")
    attempt, before = data_folder / "version1.flac", path.read_bytes()
    expected = load(path).verify("alice", attempt)
    # The process stops itself in the middle: in a migration after one person, and in a write
    # after so many that SQLite has begun to change the file itself.
    script = """
import os, signal, sys, sklearn_tdsv
from sklearn_tdsv._verifier.database import Tables
put = Tables.put
def put_and_die(tables, name, voiceprint):
    put(tables, name, voiceprint)
    if name in ("alice", "new150"):
        os.kill(os.getpid(), signal.SIGKILL)
Tables.put = put_and_die
with sklearn_tdsv.PassphraseVerifier.editing(sys.argv[1]) as verifier:
    voiceprint = verifier.get_voiceprint("bob")
    verifier.remove("bob")
    for n in range(200):
        verifier.enroll(f"new{n}", voiceprint)
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    is_migration = name == "version1.tdsv"
    assert (path.read_bytes() == before) == is_migration
    assert path.with_name(f"voices.tdsv{'.partial' if is_migration else '-journal'}").exists()
    with editing(path) as verifier:
        assert verifier.names_ == ["alice", "bob"] and verifier.verify("alice", attempt) == expected
        verifier.remove("bob")
    assert [own.name for own in tmp_path.iterdir() if own.stat().st_size] == ["voices.tdsv"]
    assert load(path).verify("alice", attempt) == expected


@pytest.fixture
def small_disk(tmp_path):
    command = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("name", ["version1.tdsv", "version2.tdsv"])
@pytest.mark.parametrize("n_free", [0, 30_000])
def test_a_full_disk_loses_nothing(data_folder, small_disk, name, n_free):
    path = shutil.copy(data_folder / name, small_disk / "voices.tdsv")
    before, verifier = path.read_bytes(), load(path)
    for new in NEW:
        verifier.enroll(new, verifier.get_voiceprint("alice"))
    (filler := small_disk / "filler").write_bytes(
        bytes(shutil.disk_usage(small_disk).free - n_free)
    )
    with pytest.raises(OSError, match=r"voices\.tdsv") as error:
        verifier.save(path)
    assert error.value.errno == errno.ENOSPC
    assert load(path).names_ == ["alice", "bob"] and path.read_bytes() == before
    filler.unlink()
    verifier.save(path)  # The changes waited in memory.
    assert load(path).names_ == ["alice", "bob", *NEW]


def test_a_fork_while_another_thread_verifies(saved, takes_of):
    script = """
import os, signal, sys, threading, threadpoolctl, sklearn_tdsv
verifier, attempt = sklearn_tdsv.PassphraseVerifier.load(sys.argv[1]), sys.argv[2]
def blas():
    return sorted(map(str, threadpoolctl.ThreadpoolController().select(user_api="blas").info()))
threadpoolctl.threadpool_limits(2, "blas")
expected, done = (blas(), verifier.verify("alice", attempt)), threading.Event()
def keep_busy():
    while not done.is_set():
        verifier.verify("alice", attempt)
threading.Thread(target=keep_busy).start()
statuses = []
for _ in range(40):
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit((blas(), verifier.verify("alice", attempt)) != expected)
    statuses.append(os.waitpid(child, 0)[1])
done.set()
assert not any(statuses), statuses
"""
    soundfile.write(attempt := saved.with_name("attempt.wav"), *takes_of(0)[3].source)
    subprocess.run([sys.executable, "-c", script, saved, attempt], check=True)

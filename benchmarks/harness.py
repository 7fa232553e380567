"""What the benchmarks share."""

import random
import statistics
import time
from contextlib import contextmanager

from tests.support.engine import Engine
from tests.support.user import User, eventually


@contextmanager
def real_engine_user(scratch):
    engine = Engine("real")
    engine.ensure_real_images(scratch / "build")
    with User.create(scratch / "user") as user:
        yield engine.admit(user)


def fill(folder, files, *, per_folder=20, size=2000, suffix=".py"):
    """A seeded tree of text files, `per_folder` to a folder."""
    rng = random.Random(files)
    for index in range(files):
        group = index // per_folder
        path = folder / f"part{group // 25}" / f"group{group}" / f"file{index}{suffix}"
        if index % per_folder == 0:
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(rng.randbytes(rng.randint(size // 4, size * 3 // 4)).hex())


def git_project(user, files):
    """Make the user's project a repository with this many committed files, packed as in a clone."""
    fill(user.project / "src", files)
    user.make_repository()
    user.git("gc", "--quiet")


def settle(user):
    """Wait for earlier runs' containers to go, so that their removal is not charged to the next."""
    eventually(lambda: not user.live_runs(), 120)


def compare(contestants, rounds=15, before=None):
    """Time each callable in turn, round after round, and return the medians in seconds. Round one warms up."""
    times = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, work in contestants.items():
            if before:
                before()
            started = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def ms(seconds):
    return f"{seconds * 1000:,.0f} ms"


def report(title, header, rows):
    """Print a Markdown table."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)

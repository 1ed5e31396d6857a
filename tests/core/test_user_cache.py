import os
from contextlib import closing

import numpy as np
import pytest

from cutline.core.cache import cache_folder, cache_root
from cutline.core.user_cache import RESULTS, UserCache, cache_sizes, claim, trim_cache
from tests.helpers import run, write


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def fill():
    with closing(UserCache()) as cache:
        cache.put((bytes([number]), {"x": np.zeros(100_000, np.uint8)}) for number in range(40))
    for age, name in enumerate(("new", "old", "claimed")):
        folder = write(cache_folder("maps", name) / "file", bytes(10**6)).parent
        os.utime(folder, (1000 - age, 1000 - age))


def test_the_least_recently_used_go_until_the_cache_is_within_its_bound():
    fill()
    with closing(UserCache()) as cache:
        assert cache.get(bytes([0]))
    lock = claim(cache_folder("maps", "claimed"))
    trim_cache(4_000_000)
    assert 3_000_000 < sum(cache_sizes().values()) <= 4_000_000 and lock.is_locked
    assert [cache_folder("maps", n).exists() for n in ("new", "old", "claimed")] == [
        True,
        False,
        True,
    ]
    with closing(UserCache()) as cache:
        assert bytes([0]) in cache and bytes([1]) not in cache


def test_clearing_spares_only_what_a_running_program_has_claimed():
    fill()
    lock = claim(cache_root() / RESULTS)
    assert "running cutline" in run("cutline", "cache", "--clear").stdout
    assert sum(cache_sizes().values()) == cache_sizes()[RESULTS] > 4_000_000
    lock.release()
    assert "holds 0 MB" in run("cutline", "cache", "--clear").stdout

import pytest

from compiler.common import limits
from compiler.common.diagnostic import DiagnosticError
from compiler.runtime.memory import HostMemory, Pool


def test_a_freed_block_is_used_again_and_a_live_one_is_not():
    pool = Pool(HostMemory())
    first, second = pool.allocate(100), pool.allocate(100)
    pool.free(first)
    assert pool.allocate(200) not in (first, second)
    assert pool.allocate(100) == first
    assert pool.allocate(100) not in (first, second)


def test_only_live_blocks_count_toward_the_limit():
    pool, large = Pool(HostMemory()), limits.allowed("tensor_mb") * 2 // 3  # never touched, so never resident
    pool.free(pool.allocate(large))
    pool.allocate(large + 1)
    with pytest.raises(DiagnosticError, match="temporary buffers"):
        pool.allocate(large)

import pytest

from benchreview.common.concurrency import Once, side_by_side

pytestmark = pytest.mark.anyio


async def made_for(once, keys):
    made = []

    async def ask(key):
        async def make():
            made.append(key)
            return key.upper()

        assert await once.get(key, make) == key.upper()

    for key in keys:
        await side_by_side(ask, key * 3)
    return "".join(made)


async def test_work_is_done_once_for_all_who_ask():
    assert await made_for(Once(), "abcab") == "abc"


async def test_with_a_limit_the_key_that_was_asked_for_longest_ago_is_forgotten():
    assert await made_for(Once(most=2), "abacab") == "abcb"

import psutil

from modules.engine.backend import new_state

MB = 2**20


def test_a_state_that_is_dropped_between_others_gives_its_memory_back():
    new_state(30 * MB)  # After a block this large, glibc would put smaller ones on its heap.
    states = [new_state(4 * MB) for _ in range(16)]
    for state in states:
        state.fill(1)
    before = psutil.Process().memory_info().rss
    del states[::2]
    assert before - psutil.Process().memory_info().rss > 24 * MB

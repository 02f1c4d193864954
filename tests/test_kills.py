from benchmarks.kills import Ordeal


def test_a_kill_while_chatting_importing_and_downloading_loses_and_leaves_nothing(tmp_path):
    (ordeal := Ordeal(tmp_path, seed=0)).run(kills=2)
    assert ordeal.faults == []
    assert all(ordeal.counts[each] for each in ("messages", "imports", "downloads"))

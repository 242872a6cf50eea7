"""The loop stays awake only for a peer that has been prompt, and only for a moment."""

from types import SimpleNamespace

from tasuki_controller import polling


def test_only_a_peer_whose_last_answer_was_prompt_is_polled_for(monkeypatch):
    def polls_until_answer(after):
        """The loop goes round once in each unit of time."""
        watch.sent()
        polls = 0
        for _ in range(after):
            clock.now += 1
            if ready:
                polls += 1
                ready.pop()()
        watch.heard()
        while ready:
            ready.pop()()
        return polls

    clock, ready = SimpleNamespace(now=1), []
    loop = SimpleNamespace(call_soon=ready.append)
    monkeypatch.setattr(polling, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(polling, "asyncio", SimpleNamespace(get_running_loop=lambda: loop))
    monkeypatch.setattr(polling, "CAN_HELP", True)
    watch = polling.Polling(10)
    assert [polls_until_answer(after) for after in (3, 3, 50, 50, 3, 3)] == [0, 3, 10, 0, 0, 3]
    watch = polling.Polling(0)
    assert [polls_until_answer(after) for after in (0, 1, 1)] == [0, 0, 0]

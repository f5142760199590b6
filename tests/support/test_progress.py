"""The time left that is shown, against the time that was left."""

import logging
import re

import pytest

from icl_eval.support import progress as module

# When each result arrives, in seconds.
TIMELINES = {
    "steady": [7 * n for n in range(1, 101)],
    "a long start, then all in flight": [45 + 1.5 * n for n in range(48)],
    "a few early ones": [40, 41.5, 43, *(50 + 3 * n for n in range(97))],
    "batches": [60 + 100 * batch + n / 1000 for batch in range(10) for n in range(32)],
    "few and slow": [300 * n for n in range(1, 6)],
}


@pytest.mark.parametrize("name", TIMELINES)
def test_time_left_is_near_the_truth_from_the_first_that_is_shown(name, caplog, monkeypatch):
    monkeypatch.setattr(module, "LOG_EVERY_SECONDS", 1)
    times, now, shown = TIMELINES[name], [0], []
    with (
        caplog.at_level(logging.INFO, logger=module.log.name),
        module.progress("model", len(times), clock=lambda: now[0]) as advance,
    ):
        for now[0] in times[: len(times) * 4 // 5]:
            caplog.clear()
            advance(1)
            if found := re.search(r"(\d+):(\d\d):(\d\d) left", caplog.text):
                hours, minutes, seconds = map(int, found.groups())
                shown.append((now[0], 3600 * hours + 60 * minutes + seconds))

    assert shown[0][0] <= 0.55 * times[-1]
    for when, left in shown:
        assert left == pytest.approx(times[-1] - when, rel=0.5)


def test_a_terminal_shows_the_same_estimate(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    with module.progress("model", 10, clock=iter([0, 600, 610, 620, 630]).__next__) as advance:
        for _ in range(4):
            advance(1)

    drawn = capsys.readouterr().err
    assert drawn.index("not known yet") < drawn.index("0:01:00 left")

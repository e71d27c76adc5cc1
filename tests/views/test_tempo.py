from targets.views.tempo import FRAME_SECONDS, Tempo


def steps(latencies, seconds_per_row):
    """The rows and seconds of each step."""
    tempo, taken = Tempo(16), []
    for latency in latencies:
        taken.append((tempo.rows, latency + tempo.rows * seconds_per_row))
        tempo.record(*taken[-1], computed=True)
        tempo.pause(0)
    return taken


def test_steps_settle_at_the_length_of_a_frame():
    assert all(FRAME_SECONDS <= seconds < 1.2 * FRAME_SECONDS for _, seconds in steps([0.005] * 40, 1e-5)[10:])


def test_steps_stay_worth_their_latency_when_workers_turn_slow():
    later = steps([0.005] * 10 + [0.3] * 100, 1e-5)[10:]
    assert sum(rows for rows, _ in later) * 1e-5 > 0.25 * sum(seconds for _, seconds in later)

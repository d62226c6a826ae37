from concurrent.futures import ThreadPoolExecutor

from hexrig.runtime.broker import WAKE_TASK, celery_app, send_wake_ups
from hexrig.runtime.settings import Settings

MESSAGES = 500


def test_reader_never_meets_a_half_written_message(tmp_path):
    app = celery_app(Settings(home=tmp_path))
    with ThreadPoolExecutor(1) as pool, app.connection_for_read() as connection:
        sending = pool.submit(lambda: [app.send_task(WAKE_TASK) for _ in range(MESSAGES)])
        tasks = []
        while True:
            was_done = sending.done()
            if message := connection.default_channel.basic_get("hexrig", no_ack=True):
                tasks.append(message.headers["task"])
            elif was_done:
                break
    assert tasks == [WAKE_TASK] * MESSAGES


def test_wake_ups_hold_no_time_for_a_workers_clock_to_judge_and_do_not_pile_up(tmp_path):
    app = celery_app(Settings(home=tmp_path))
    for count in (2, 3, 3, 1):
        send_wake_ups(app, count)
    with app.connection_for_read() as connection:
        messages = list(iter(lambda: connection.default_channel.basic_get("hexrig", no_ack=True), None))
    assert [(each.headers["task"], each.headers["expires"]) for each in messages] == [(WAKE_TASK, None)] * 3

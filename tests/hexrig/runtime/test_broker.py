from concurrent.futures import ThreadPoolExecutor

from hexrig.runtime.broker import WAKE_TASK, celery_app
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

"""The Celery app that the service and its workers share.

The database is the queue's truth. A message only wakes a worker, so it may be lost or doubled.
"""

from importlib.util import find_spec

from celery import Celery

from hexrig.errors import InputError
from hexrig.runtime.settings import Settings

QUEUE = "hexrig"
WAKE_TASK = "hexrig.claim_work"
# The filesystem broker's default of 1 s would be most of a small cell's time.
FILESYSTEM_POLL_S = 0.02
REDIS_OPTIONS = {
    # Redis then keeps no message that was delivered, so the visibility timeout has nothing to deliver again. With it,
    # an acknowledgement that meets a restart of Redis is lost, and its slot never takes another message.
    "ack_emulation": False,
    "socket_connect_timeout": 5,
    "socket_timeout": 30,
    "socket_keepalive": True,
}


def celery_app(settings: Settings) -> Celery:
    """Makes the Celery app for the broker that the settings name, or else for a folder in the home."""
    app = Celery("hexrig", broker=settings.broker_url or "filesystem://localhost", set_as_current=False, fixups=[])
    app.conf.update(
        task_default_queue=QUEUE,
        # A message is acknowledged as its slot starts, so a compile of hours is never delivered again. What becomes
        # of work that was cut short is the lease's business.
        task_acks_late=False,
        task_ignore_result=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    if settings.broker_url is None:
        messages, control = settings.home / "broker" / "messages", settings.home / "broker" / "control"
        for folder in (messages, control):
            folder.mkdir(parents=True, exist_ok=True)
        app.conf.broker_transport = "hexrig.runtime.folder_transport:FolderTransport"
        app.conf.broker_transport_options = {
            "data_folder_in": str(messages),
            "data_folder_out": str(messages),
            "control_folder": str(control),
            "polling_interval": FILESYSTEM_POLL_S,
        }
    elif settings.broker_url.startswith("redis"):
        if find_spec("redis") is None:
            raise InputError("Redis needs hexrig's `production` extra", "HEXRIG_BROKER_URL")
        app.conf.broker_transport_options = REDIS_OPTIONS
    return app


def send_wake_ups(app: Celery, count: int) -> None:
    """Sends as many messages as it takes for `count` to be waiting, so that none pile up while no worker takes any.

    They never expire: Celery would write the sender's time into each, and the worker would judge that by its own clock.
    """
    with app.producer_or_acquire() as producer:
        waiting = app.amqp.queues[QUEUE].bind(producer.channel).queue_declare().message_count
        for _ in range(count - waiting):
            app.send_task(WAKE_TASK, producer=producer, ignore_result=True, retry=False)

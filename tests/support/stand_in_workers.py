"""Workers that are only entries in the registry. A test takes Celery's messages for them, one at a time."""

from compiler.job.machine import Machine
from tasks.queues import COMPILE_QUEUE, celery_app
from tasks.scheduler import Scheduler
from tasks.settings import Settings
from tasks.store import RedisStore
from tasks.store.registry import Worker
from tests.support.machines import GPU, HOST


class StandInWorkers:
    def __init__(self, redis_url, **settings):
        self.celery = celery_app(redis_url)
        self.store = RedisStore(redis_url, Settings(**settings))
        self.scheduler = Scheduler(self.store, self.celery)
        self.registry = RedisStore(redis_url, Settings(heartbeat_seconds=600)).registry
        self.registry.advertise(Worker(name="compiler", compiler_digest="", machines=[]))
        self.registry.advertise(Worker(name="runner", compiler_digest="", machines=[Machine(host=HOST, device=GPU)]))

    def receive(self, queue=COMPILE_QUEUE):
        """The arguments of the message that Celery would give a worker next, if there is any."""
        with self.celery.connection_for_read() as connection:
            message = connection.default_channel.basic_get(queue, no_ack=True)
            return message and message.payload[0]

    def start_next(self, queue=COMPILE_QUEUE):
        """The step that a worker would start next, if there is any."""
        while arguments := self.receive(queue):
            if step := self.scheduler.start(*arguments, "stand-in", is_redelivered=False):
                return step
        return None

"""The processor's process: it feeds shots to a `Processor` and publishes the maps."""

import gc
import threading

import zmq

from ..control.messages import Alive, Status
from ..imaging.processor import Processor
from ..imaging.records import Shot
from . import wire
from .child import attach
from .service import Connection, Service

QUEUED_MAPS = 4  # for each viewer; a slower one misses maps


def serve(connection: Connection, context: zmq.Context, ending: threading.Event) -> None:
    service = Service(context, connection, Shot)
    maps = wire.open_socket(context, zmq.PUB, QUEUED_MAPS)
    maps_address = wire.listen(maps)
    setup = processor = problem = None
    while not ending.is_set():
        status, fed = None, False
        for message in service.receive(0.1):
            if isinstance(message, Status):
                status = message
                if status.setup and status.setup != setup:
                    setup, processor, problem, fed = status.setup, None, None, False
                    try:
                        processor = Processor(setup)
                        processor.warm_up()
                    except (OSError, ValueError) as error:
                        processor, problem = None, str(error)
                    gc.freeze()
            elif processor:
                processor.add(message)
                fed = True
        if processor and fed:
            lesion_map = processor.map()
            service.report(lesion_map.summary)
            wire.publish(maps, lesion_map)
        if status and setup:
            card = processor.segmenter.card if processor and processor.segmenter else None
            service.report(
                Alive(
                    name="processor",
                    seen_s=status.time_s,
                    problem=problem,
                    setup=setup,
                    card=card,
                    maps_address=maps_address,
                )
            )


if __name__ == "__main__":
    connection, ending = attach(Connection)
    context = zmq.Context()
    try:
        serve(connection, context, ending)
    finally:
        context.destroy()

"""A pool of models, for processing images in parallel."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from queue import SimpleQueue

from firenet_tf.errors import InputError
from firenet_tf.utils.parallel import get_default_thread_count, map_parallel


class ModelPool[Model]:
    """One model per thread, which has a higher throughput than one multithreaded model.

    Args:
        create_model: Builds a detector or classifier that uses the given number of threads.
        image_count: The number of images to process, and so the maximum useful number of models.
        threads: The total number of threads, divided among the models.
    """

    def __init__(self, create_model: Callable[[int], Model], image_count: int, threads: int | None = None) -> None:
        thread_count = threads or get_default_thread_count()
        self.size = max(1, min(thread_count, image_count))
        self._idle_models: SimpleQueue[Model] = SimpleQueue()
        for _ in range(self.size):
            self._idle_models.put(create_model(thread_count // self.size))

    def map_parallel[Item, Result](
        self, function: Callable[[Model, Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result | InputError]]:
        """Yield each of `items`, in order, with `function(model, item)` or the `InputError` that it raised."""
        return map_parallel(partial(self.run, function), items, self.size)

    def run[Item, Result](self, function: Callable[[Model, Item], Result], item: Item) -> Result:
        """Wait for an idle model, and return `function(model, item)`."""
        model = self._idle_models.get()
        try:
            return function(model, item)
        finally:
            self._idle_models.put(model)

"""What keeps a short command short. It changes the whole process, so the library does none of it."""

import atexit
import gc
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


def collect_garbage_rarely() -> None:
    """Imports make many objects and no garbage, yet Python searches them again and again, and once more at exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def postpone_pandas() -> None:
    """Arrow imports pandas for its first array, only to see that it was given no Series. That is a third of a pull."""
    if "pandas" in sys.modules or any(isinstance(finder, _Pandas) for finder in sys.meta_path):
        return
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _Pandas())
    pa.array([0])
    finder.is_hidden = False


class _Pandas:
    """Hides pandas from Arrow's first look, and has Arrow look again as soon as anyone imports it."""

    is_hidden, _is_searching = True, False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "pandas" or self._is_searching:
            return None
        if self.is_hidden:
            raise ModuleNotFoundError(name=name)
        self._is_searching = True  # Python holds its import lock meanwhile
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_show(module: ModuleType) -> None:
                execute(module)
                sys.modules["pyarrow"].array([0]).to_pandas()

            spec.loader.exec_module = execute_and_show  # type: ignore[method-assign]
        return spec

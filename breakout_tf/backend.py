"""TensorFlow and Keras, imported without log output and configured for this machine."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from breakout_tf.resources import INTER_OP_THREADS, INTRA_OP_THREADS

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Otherwise the first process allocates a GPU's whole memory, and a second one fails.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ["KERAS_BACKEND"] = "tensorflow"
# TensorFlow leaves oneDNN off on most CPUs without AVX-512, though it is faster there too.
if platform.machine() == "x86_64":
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

# TensorFlow's native code writes to file descriptor 2 before it reads its log level.
_stderr = os.dup(2)
try:
    with Path(os.devnull).open("w") as _devnull:
        os.dup2(_devnull.fileno(), 2)
    import keras
    import tensorflow as tf
finally:
    os.dup2(_stderr, 2)
    os.close(_stderr)

tf.get_logger().setLevel("ERROR")

with suppress(RuntimeError):  # The program has already initialized TensorFlow's thread pools.
    tf.config.threading.set_intra_op_parallelism_threads(INTRA_OP_THREADS)
    tf.config.threading.set_inter_op_parallelism_threads(INTER_OP_THREADS)

__all__ = ["is_bfloat16_faster", "keras", "tf", "use_default_keras_config"]


def is_bfloat16_faster() -> bool:
    """True for oneDNN on a CPU with bfloat16 instructions. Emulated, it is many times slower.

    This reads CPU flags and times nothing, so that a seed gives the same run every time.
    """
    cpu_info = Path("/proc/cpuinfo")
    return (
        cpu_info.exists()
        and "avx512_bf16" in cpu_info.read_text()
        and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
        and not tf.config.list_physical_devices("GPU")
    )


@contextmanager
def use_default_keras_config() -> Iterator[None]:
    """Layers read Keras' global configuration when they are constructed, and users change it."""
    config = keras.config

    def configure(data_format: str, floatx: str, dtype_policy: object) -> None:
        config.set_image_data_format(data_format)
        config.set_floatx(floatx)
        config.set_dtype_policy(dtype_policy)

    previous = config.image_data_format(), config.floatx(), config.dtype_policy()
    configure("channels_last", "float32", "float32")
    try:
        yield
    finally:
        configure(*previous)

"""A Keras layer, model or optimizer as data, so that settings can store and compare it."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any, Self

from breakout_tf.errors import BreakoutError

# Keras numbers its default names, and these keys vary between two constructions of one object.
NAME_COUNTER = re.compile(r'_\d+(?=")')
VOLATILE_KEYS = ("shared_object_id", "build_config", "compile_config")


@dataclass(frozen=True, eq=False, repr=False)
class KerasSpec:
    config: dict[str, Any]  # As from keras.saving.serialize_keras_object.
    weights: list = field(default_factory=list)  # Initial values. Stored runs do not need them.

    @classmethod
    def from_object(cls, keras_object: Any) -> Self:
        from breakout_tf.backend import keras

        try:
            config = json.loads(json.dumps(keras.saving.serialize_keras_object(keras_object)))
        except (TypeError, NotImplementedError) as error:
            raise BreakoutError(f"Cannot serialize {keras_object!r}: {error}") from error
        config.pop("compile_config", None)
        return cls(
            config, keras_object.get_weights() if isinstance(keras_object, keras.Layer) else []
        )

    def build(self, custom_objects: dict[str, type] | None = None) -> Any:
        """A new object, in Keras' safe mode."""
        from breakout_tf.backend import keras, use_default_keras_config

        try:
            with use_default_keras_config():
                config = json.loads(json.dumps(self.config))  # Keras modifies its argument.
                built = keras.saving.deserialize_keras_object(
                    config, custom_objects, safe_mode=True
                )
        except Exception as error:  # A layer's from_config can raise anything.
            cause: BaseException = error
            while cause.__context__:
                cause = cause.__context__
            reason = str(cause).partition(". ")[0][:200]
            raise BreakoutError(
                f"Cannot rebuild {self} in Keras' safe mode: {reason}. "
                "Define each custom class or function first, under "
                "@keras.saving.register_keras_serializable(), and use no Python lambda."
            ) from error
        if self.weights and built.built:
            built.set_weights(self.weights)
        return built

    def replace_string(self, old: str, new: str) -> Self:
        text = json.dumps(self.config).replace(json.dumps(old), json.dumps(new))
        return type(self)(json.loads(text), self.weights)

    @property
    def digest(self) -> str:
        def drop_volatile_keys(values: dict) -> dict:
            return {key: value for key, value in values.items() if key not in VOLATILE_KEYS}

        text = NAME_COUNTER.sub("", json.dumps(self.config))
        stable = json.dumps(json.loads(text, object_hook=drop_volatile_keys), sort_keys=True)
        return hashlib.sha256(stable.encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KerasSpec) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"{self.config['class_name']}-{self.digest[:6]}"

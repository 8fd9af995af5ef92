"""A library with sound and faulty classes, as source text."""

LIBRARY = """
registered = keras.utils.register_keras_serializable("shop")


@registered
class Scale(keras.layers.Layer):
    def __init__(self, factor=1.0, shift=0.0, unused=0, **kwargs):
        super().__init__(**kwargs)
        self.factor, self.shift, self.unused = factor, shift, unused

    def call(self, x):
        return x * self.factor + self.shift

    def get_config(self):
        held = {"factor": self.factor, "shift": self.shift, "unused": self.unused}
        return {**super().get_config(), **held}


class Forgets(keras.layers.Layer):
    def __init__(self, limit=1.0, **kwargs):
        super().__init__(**kwargs)
        self.limit = limit

    def call(self, x):
        return x * self.limit

    def get_config(self):
        return {"name": self.name}


@registered
class Eager(Forgets):
    pass


@registered
class Symbolic(Forgets):
    pass


@registered
class InFit(Forgets):
    pass


class Inner(Forgets):
    pass


@registered
class Parent(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.inner = Inner(0.5)

    def call(self, x):
        return self.inner(x)


class Unregistered(keras.layers.Layer):
    def call(self, x):
        return 2 * x


@registered
class Applies(keras.layers.Layer):
    def __init__(self, activation=None, **kwargs):
        super().__init__(**kwargs)
        self.activation = keras.activations.get(activation)

    def call(self, x):
        return self.activation(x)

    def get_config(self):
        return {**super().get_config(), "activation": keras.activations.serialize(self.activation)}


class NeverCalled(keras.layers.Layer):
    pass


class Affine(tf.Module):
    def __init__(self):
        self.weight = tf.Variable(2.0)

    def __call__(self, x):
        return x * self.weight


class InPython(tf.Module):
    @tf.function
    def predict(self, x):
        return tf.numpy_function(np.tanh, [x], tf.float32)


class Margin(keras.losses.Loss):
    def __init__(self, margin=1.0, **kwargs):
        super().__init__(**kwargs)
        self.margin = margin

    def call(self, true, predicted):
        return tf.abs(true - predicted) * self.margin


class Warm(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, steps=10):
        self.steps = steps

    def __call__(self, step):
        return step / self.steps

    def get_config(self):
        return {"steps": self.steps}


@registered
class Block(keras.layers.Layer):
    def __init__(self, inner=None, **kwargs):
        super().__init__(**kwargs)
        self.inner = inner or Eager(0.5)

    def call(self, x):
        return self.inner(x)


@registered
class Pipeline(Block):
    def generate(self, x):
        return self.inner(x)


def local_layer():
    class Local(keras.layers.Layer):
        def call(self, x):
            return x

    return Local()
"""
HEAD = """
import shop

X = np.linspace(-3, 3, 12, dtype="float32").reshape(3, 4)
"""


def warned(entry):
    return {warning["id"] for check in entry["checks"] for warning in check["warnings"]}

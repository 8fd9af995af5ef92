"""The causes that `tf_train_step` names. The check that finds one has measured it."""

from __future__ import annotations

from ..explain.cause import Cause

LABEL_SHAPE = Cause(
    "label-shape",
    summary="A label's shape does not fit the output that it is compared with.",
    fix="give the label the output's shape, in the input pipeline or with tf.reshape",
)
LABEL_DTYPE = Cause(
    "label-dtype",
    summary="A label's dtype is not that of the output that it is compared with.",
    fix="cast the label to the output's dtype",
)
LABEL_BROADCAST = Cause(
    "label-broadcast",
    summary="A label broadcasts against the predictions, so the loss compares the wrong pairs.",
    fix="give the label the predictions' shape",
)
STEP_NOT_TRACEABLE = Cause(
    "step-not-traceable",
    summary="The step runs eagerly, but not as the graph that fit() makes of it.",
    fix=(
        "use tensor ops throughout: tf.shape(x) for sizes, and no .numpy() or Python branch on a"
        " tensor"
    ),
)
STEP_NOT_COMPILABLE = Cause(
    "step-not-compilable",
    summary=(
        "The model was compiled with jit_compile, and its step has an op or a shape that XLA"
        " cannot compile."
    ),
    fix="pass jit_compile=False to compile(), or replace the op that the error names",
)
IDLE_OPTIMIZER = Cause(
    "idle-optimizer",
    summary="train_step updates the weights with something other than the compiled optimizer.",
    fix="apply the gradients with self.optimizer",
)
MISSING_TEST_STEP = Cause(
    "missing-test-step",
    summary="The model has its own train_step, and no test_step that computes a loss.",
    fix="define test_step as a method of the class, beside train_step",
)
EVALUATION_LOSS_DIFFERS = Cause(
    "evaluation-loss-differs",
    summary="test_step computes another loss than train_step does on the same weights.",
    fix="compute the loss in one method that both steps call",
)
METRIC_KEYS_DIFFER = Cause(
    "metric-keys-differ",
    summary="train_step and test_step report their results under different names.",
    fix="return the same keys from both",
)
MISSING_CALL = Cause(
    "missing-call",
    summary=(
        "The model trains through its own steps, but has no call(), so predict() and saving fail."
    ),
    fix="define call()",
)
UNUSED_COMPILE_ARGUMENT = Cause(
    "unused-compile-argument",
    summary=(
        "compile() never reads one of its arguments, and may be reading a global of a like name."
    ),
    fix="assign each argument under its own name",
)
NO_GRADIENT = Cause(
    "no-gradient",
    summary="A trainable variable gets no gradient, so training never changes it.",
    fix="connect it to the loss with differentiable ops, or make it non-trainable",
)
STALE_GRADIENT = Cause(
    "stale-gradient",
    summary="On PyTorch, train_step adds its gradients to those that the step before has applied.",
    fix="call self.zero_grad() before each backward()",
)
NON_FINITE = Cause(
    "non-finite",
    summary="The loss or a gradient is NaN or infinite.",
    fix=(
        "keep the argument of each log, sqrt, exp or division in its safe range, also in a branch"
        " that tf.where discards; and check the data for NaN"
    ),
)
DENSE_GRADIENT = Cause(
    "dense-gradient",
    summary=(
        "The sparse gradient of a gather is made dense, at the size of the whole tensor gathered"
        " from."
    ),
    fix=(
        "gather from the variable itself and transform the rows afterwards; pick rows of a"
        " computed tensor with tf.dynamic_partition"
    ),
)

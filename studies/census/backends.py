"""docs/backend-differences.md, from the results of `make census-backends`.

The page is written only if the lists here explain every trial that differs.
"""

from __future__ import annotations

from studies import pages
from studies.census import results
from studies.census.explained import COMPUTE_NOTHING, Difference, Refusal
from studies.census.page import explain, listed
from studies.census.results import Census

_TITLES = {"jax": "JAX", "torch": "PyTorch"}

DIFFERENCES = [
    Difference(
        r"ConvLSTM.* on (padded|an empty row)",
        "output|penalty|error",
        "`ConvLSTM1D`, `2D` and `3D` with a mask",
        "The mask lies along the wrong axis. That raises, unless the sizes happen to fit",
        "Pass `unroll=True`",
        "conv_lstm_mask_on_jax",
    ),
    Difference(
        "MultiHeadAttention.*value_dim",
        "error",
        "`MultiHeadAttention`",
        "It raises if `value_dim` is not `key_dim`",
        "Call it with `return_attention_scores=True`",
        "value_dim_on_jax",
    ),
    Difference(
        r"(?i)binary_?focal.*from_logits=True.* on large",
        "output",
        "Binary focal cross-entropy, from logits",
        "The loss stops growing at a logit of about 16",
        "Write it with `ops.binary_crossentropy(..., from_logits=True)`",
        "saturated_sigmoid_in_loss",
    ),
    Difference(
        "bicubic",
        "output",
        "Bicubic `Resizing` and `UpSampling2D`",
        "The kernel's parameter is -0.75 instead of -0.5",
        'Use `"lanczos3"` or `"bilinear"`',
        "bicubic_on_torch",
    ),
    Difference(
        "ContrastLimited",
        "output",
        "`ContrastLimitedAdaptiveHistogramEqualization`",
        "The clip limit of a tile is rounded down",
        "Make it a whole number",
        "clip_limit_on_torch",
    ),
    Difference(
        r"layers\.(Hashing|IntegerLookup|TextVectorization)",
        "output dtype",
        "`Hashing`, `IntegerLookup`, `TextVectorization`",
        "Ids are int32 instead of int64",
        "Cast them to int32",
        "ids_become_int32",
    ),
    Difference(
        r"(Resizing|UpSampling2D).* on uint8",
        "output",
        "`Resizing` and `UpSampling2D` of uint8 images",
        "A pixel that lies halfway between two integers may round the other way",
        "Cast the images to float32 first",
        "",
    ),
    Difference(
        "StringLookup.*invert=True",
        ".*",
        "`StringLookup(invert=True)`",
        "It raises; or on PyTorch, for a vector, returns a Python list",
        "Look the words up outside the model",
        "",
    ),
]

REFUSALS = [
    Refusal("sparse=True|ragged=True", "(?i)sparse|ragged|dtype", "`sparse=True` or `ragged=True`"),
    Refusal("synchronized=True", "only supported", "`BatchNormalization(synchronized=True)`"),
    Refusal(
        "interpolation='(area|gaussian|mitchellcubic)'",
        "interpolation",
        "Resizing with `area`, `gaussian` or `mitchellcubic`",
    ),
    Refusal("HashedCrossing", "cannot mix", "`HashedCrossing` of words and numbers"),
    Refusal("(?i)binary.* on signed", "between 0 and 1", "Binary cross-entropy with labels of -1"),
    Refusal("soft_shrink.*-0.5", "lambda must be", "`soft_shrink` with a negative threshold"),
]


def main() -> None:
    censuses = {backend: _read(backend) for backend in _TITLES}
    trials = [result for census in censuses.values() for result in census.results]
    found = explain(trials, [*DIFFERENCES, *REFUSALS])

    def backends_with(reason: Difference | Refusal) -> str:
        seen = {id(result) for result, _ in found[reason]}
        with_it = [name for name in _TITLES if seen & set(map(id, censuses[name].results))]
        return ", ".join(_TITLES[name] for name in with_it)

    differences = []
    for row in DIFFERENCES:
        link = f"[test](../cases/backends/test_{row.case}.py)" if row.case else ""
        differences.append([row.where, backends_with(row), row.what, row.fix, link])
    refusals = [[row.what, backends_with(row)] for row in REFUSALS]
    sections = {
        "Counts": _counts(censuses),
        "Differences": pages.table(["Where", "On", "What happens", "Fix", "Case"], differences),
        "Refused with an error": pages.table(["What", "On"], refusals),
        "Not compared": _not_compared(censuses["jax"]),
    }
    text = "\n\n".join(f"## {head}\n\n{text}" for head, text in sections.items())
    pages.write("backend-differences.md", text)


def _read(backend: str) -> Census:
    """Leaves out `AugMix` in training: it draws its operations, and some reject these inputs."""
    census = results.read_census(backend)
    kept = [
        result
        for result in census.results
        if not (result.subject == "layers.AugMix" and result.random)
    ]
    return census._replace(results=kept)


def _counts(censuses: dict[str, Census]) -> str:
    rows = []
    for backend, census in censuses.items():
        (tensorflow, keras), (version, _) = census.versions
        differing = [result for result in census.results if result.differences]
        raising = sum("error" in result.differences for result in differing)
        counts = (len(census.results), len(differing) - raising, raising)
        rows.append([f"{_TITLES[backend]} {version}", *(f"{count:,}" for count in counts)])
    heads = [f"Keras {keras}, against TensorFlow {tensorflow}", "Trials", "Another result", "Raise"]
    return pages.table(heads, rows)


def _not_compared(census: Census) -> str:
    tried = {result.subject for result in census.results}
    untried = census.names.keys() - census.aliases.keys() - COMPUTE_NOTHING - tried
    return (
        f"- {len(census.rejected):,} more trials, which Keras rejects on TensorFlow too.\n"
        "- The values that random layers draw in training.\n"
        f"- These names, for which no trial has fitting arguments and inputs: {listed(untried)}"
    )


if __name__ == "__main__":
    main()

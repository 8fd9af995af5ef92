"""Step 1, on Keras 2: the trained model, and beside it what `load_weights` does not restore."""

import json
from pathlib import Path

import sentiment
import tensorflow as tf

RELEASE = Path(__file__).with_name("release")
TEXTS = ["a fine film", "a dull film", "good fun from start to end", "bad and slow"]
LIKED = [1.0, 0.0, 1.0, 0.0]

if __name__ == "__main__":
    model = sentiment.build()
    model.get_layer("words").adapt(TEXTS)
    model.fit(tf.constant(TEXTS), {"score": tf.constant(LIKED)}, epochs=50, verbose=0)

    RELEASE.mkdir(exist_ok=True)
    model.save(RELEASE / "model.keras")
    vocabulary = model.get_layer("words").get_vocabulary()
    (RELEASE / "vocabulary.json").write_text(json.dumps(vocabulary))

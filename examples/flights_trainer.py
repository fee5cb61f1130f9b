"""A module file for Transform and Trainer: as a flight leaves New York, will it land over 15 minutes late?"""

import json
import os

import tensorflow as tf
import tensorflow_transform as tft
import tf_keras as keras  # TensorFlow Transform works with Keras 2 only.
from tfx.components.trainer.fn_args_utils import FnArgs

# All are known at departure, unlike arr_time and air_time, which would give the answer away.
NUMBERS = ["dep_delay", "distance", "hour"]
CATEGORIES = ["carrier", "origin", "dest"]
LATE_MINUTES = 15
BATCH_SIZE = 256

Tensors = dict[str, tf.Tensor]


def _column(feature: tf.Tensor | tf.SparseTensor, missing: float | str) -> tf.Tensor:
    """One value per row. A column with gaps, which Headwater writes as empty lists, arrives sparse."""
    if feature.dtype != tf.string:
        feature = tf.cast(feature, tf.float32)
    if isinstance(feature, tf.SparseTensor):
        one_wide = tf.SparseTensor(feature.indices, feature.values, [feature.dense_shape[0], 1])
        feature = tf.sparse.to_dense(one_wide, missing)
    return tf.reshape(feature, [-1, 1])


def preprocessing_fn(inputs: Tensors) -> Tensors:
    outputs = {name: tft.scale_to_z_score(_column(inputs[name], 0.0)) for name in NUMBERS}
    for name in CATEGORIES:
        outputs[name] = tft.compute_and_apply_vocabulary(
            _column(inputs[name], ""), num_oov_buckets=1, vocab_filename=name
        )
    delay = _column(inputs["arr_delay"], float("nan"))
    outputs["late"] = tf.cast(delay > LATE_MINUTES, tf.float32)
    # A cancelled or diverted flight has no answer to learn or to be judged by.
    outputs["arrived"] = tf.cast(~tf.math.is_nan(delay), tf.int64)
    return outputs


def _batches(patterns: list[str], transform: tft.TFTransformOutput) -> tf.data.Dataset:
    spec = transform.transformed_feature_spec()

    def parse(records: tf.Tensor) -> tuple[Tensors, tf.Tensor]:
        rows = tf.io.parse_example(records, spec)
        arrived = rows["arrived"][:, 0] == 1
        return {name: rows[name][arrived] for name in NUMBERS + CATEGORIES}, rows["late"][arrived]

    files = sorted(tf.io.gfile.glob(patterns))
    return tf.data.TFRecordDataset(files, compression_type="GZIP").batch(BATCH_SIZE).map(parse).cache()


def _model(transform: tft.TFTransformOutput) -> keras.Model:
    inputs = {name: keras.Input([1], name=name) for name in NUMBERS}
    columns = list(inputs.values())
    for name in CATEGORIES:
        inputs[name] = keras.Input([1], name=name, dtype=tf.int64)
        embedding = keras.layers.Embedding(transform.vocabulary_size_by_name(name) + 1, 4)
        columns.append(keras.layers.Flatten()(embedding(inputs[name])))
    hidden = keras.layers.Dense(16, activation="relu")(keras.layers.concatenate(columns))
    model = keras.Model(inputs, keras.layers.Dense(1, activation="sigmoid")(hidden))
    model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy", metrics=["accuracy"])
    # With TFX 1.16, AutoGraph would spend far longer rewriting tf_keras's own source than training takes.
    model.train_step = tf.autograph.experimental.do_not_convert(model.train_step)
    model.test_step = tf.autograph.experimental.do_not_convert(model.test_step)
    return model


def _export(model: keras.Model, transform: tft.TFTransformOutput, folder: str) -> None:
    """Saves a model that takes serialized Examples as ingested, and needs only what departure tells."""
    served = tf.Module()
    served.weights = model.weights
    served.prepare = transform.transform_features_layer()
    spec = {name: transform.raw_feature_spec()[name] for name in NUMBERS + CATEGORIES}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="examples")], autograph=False)
    def serve(examples: tf.Tensor) -> Tensors:
        features = served.prepare(tf.io.parse_example(examples, spec))
        return {"late": model({name: features[name] for name in spec})[:, 0]}

    tf.saved_model.save(served, folder, signatures=serve)


def run_fn(arguments: FnArgs) -> None:
    keras.utils.set_random_seed(0)
    transform = tft.TFTransformOutput(arguments.transform_graph_path)
    model = _model(transform)
    training = _batches(arguments.train_files, transform).repeat()
    model.fit(training, steps_per_epoch=arguments.train_steps or 500, verbose=2)
    _export(model, transform, arguments.serving_model_dir)

    held_out = _batches(arguments.eval_files, transform).take(arguments.eval_steps or -1)
    _, accuracy = model.evaluate(held_out, verbose=2)
    late = tf.concat([labels for _, labels in held_out], axis=0).numpy()
    share = float(late.mean())
    metrics = {"accuracy": accuracy, "majority_baseline": max(share, 1 - share), "flights": len(late)}
    tf.io.gfile.makedirs(arguments.model_run_dir)
    with tf.io.gfile.GFile(os.path.join(arguments.model_run_dir, "metrics.json"), "w") as file:
        json.dump(metrics, file)

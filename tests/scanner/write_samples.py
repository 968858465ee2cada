"""Rewrites samples.tar.xz: tiny models, each saved by a library that is too heavy for the tests or is deprecated.

It needs tensorflow, gguf, catboost, coremltools, paddlepaddle, MNN and executorch.
They conflict in one process, so each runs in a subprocess.
"""

import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

RNG = np.random.default_rng(0)


def write_tensorflow():
    import h5py
    import keras
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8, "relu"), keras.layers.Dense(2)])
    model.save("model.keras")
    model.save("model.h5")
    model.save_weights("model.weights.h5")
    model.export("saved", verbose=False)
    converter = tf.lite.TFLiteConverter.from_saved_model("saved")
    Path("model.tflite").write_bytes(converter.convert())
    frozen = convert_variables_to_constants_v2(tf.function(model).get_concrete_function(tf.TensorSpec((1, 4))))
    Path("graph.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    tf.train.Checkpoint(weights=tf.Variable(RNG.normal(size=(4, 8)))).write("checkpoint/step")
    with h5py.File("table.h5", "w") as file:
        file["readings/layers"] = RNG.normal(size=50)


def write_gguf():
    import gguf

    writer = gguf.GGUFWriter("model.gguf", "llama")
    writer.add_token_list(["a", "b"])
    writer.add_tensor("bias", RNG.normal(size=5).astype("f4"))
    tensor_type = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor(
        "weight", gguf.quants.quantize(RNG.normal(size=(3, 32)).astype("f4"), tensor_type), raw_dtype=tensor_type
    )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


def write_catboost():
    from catboost import CatBoostClassifier

    rows = RNG.normal(size=(60, 3))
    model = CatBoostClassifier(iterations=2, depth=2, verbose=False, allow_writing_files=False)
    model.fit(rows, rows[:, 0] > 0)
    model.save_model("model.cbm")
    model.save_model("catboost.json", "json")


def write_coreml():
    from coremltools.models import datatypes, neural_network

    builder = neural_network.NeuralNetworkBuilder([("x", datatypes.Array(4))], [("y", datatypes.Array(2))])
    builder.add_inner_product("dense", RNG.normal(size=(2, 4)), None, 4, 2, False, "x", "y")
    Path("model.mlmodel").write_bytes(builder.spec.SerializeToString())


def write_paddle(directory="paddle"):
    import paddle

    paddle.jit.save(paddle.nn.Linear(4, 8), f"{directory}/model", [paddle.static.InputSpec([1, 4])])


def write_legacy_paddle():
    os.environ.update(FLAGS_enable_pir_api="0")
    write_paddle("old_paddle")
    program = Path("old_paddle/model.pdmodel")  # it records the paths of the code that wrote it
    program.write_bytes(re.sub(rb"/[\w./-]+\.py", lambda path: b"x" * len(path[0]), program.read_bytes()))


def write_mnn():
    from MNN import expr

    weights = expr.const(RNG.normal(size=(4, 2)).astype("f4"), [4, 2], expr.NCHW)
    expr.save([expr.matmul(expr.placeholder([1, 4], expr.NCHW), weights)], "model.mnn")


def write_executorch():
    import torch
    from executorch.exir import to_edge

    torch.manual_seed(0)
    program = torch.export.export(torch.nn.Linear(4, 8).eval(), (torch.zeros(1, 4),))
    Path("model.pte").write_bytes(to_edge(program).to_executorch().buffer)


def write_torchscript():
    import torch

    class Dense(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.tensor(RNG.normal(size=(4, 8)), dtype=torch.float32))
            self.bias = torch.nn.Parameter(torch.zeros(8))
            # Source from a string: a traced or scripted module would record the paths of its source files.
            self.define("def forward(self, x):\n    return x @ self.weight + self.bias\n")

    Dense().save("script.pt")


def strip_metadata(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    if sys.argv[1:]:
        globals()[sys.argv[1]]()
    else:
        with (
            tempfile.TemporaryDirectory() as directory,
            tarfile.open(Path(__file__).with_name("samples.tar.xz"), "w:xz") as tar,
        ):
            for writer in (
                write_tensorflow,
                write_gguf,
                write_catboost,
                write_coreml,
                write_paddle,
                write_legacy_paddle,
                write_mnn,
                write_executorch,
                write_torchscript,
            ):
                subprocess.run([sys.executable, Path(__file__).resolve(), writer.__name__], cwd=directory, check=True)
            for path in sorted(Path(directory).iterdir()):
                tar.add(path, path.name, filter=strip_metadata)

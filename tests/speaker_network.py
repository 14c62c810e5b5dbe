"""A tiny speaker network in ONNX."""

import numpy as np
import pytest


def write_network(path, channels=80):
    """Its output is the mean over the frames of |filterbanks @ weights|. The weights come back."""
    onnx = pytest.importorskip("onnx")
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    weights = np.random.default_rng(0).normal(size=(channels, 16)).astype("f4")
    nodes = [
        helper.make_node("MatMul", ["feats", "weights"], ["mixed"]),
        helper.make_node("Abs", ["mixed"], ["sizes"]),
        helper.make_node("ReduceMean", ["sizes"], ["embs"], axes=[1], keepdims=0),
    ]
    feats = helper.make_tensor_value_info("feats", real, ["batch", "frames", channels])
    embs = helper.make_tensor_value_info("embs", real, ["batch", 16])
    graph = helper.make_graph(nodes, "speaker", [feats], [embs], [onnx.numpy_helper.from_array(weights, "weights")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return weights

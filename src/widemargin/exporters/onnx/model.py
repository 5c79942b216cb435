"""A trained model as an ONNX model, from named columns to the columns of `predict`."""

from importlib.metadata import version

import numpy as np
from onnx import helper
from onnx.checker import MAXIMUM_PROTOBUF

from widemargin.core.exceptions import InputError
from widemargin.exporters.additive import additive_scores, table_encoder
from widemargin.exporters.onnx.graph import ML_DOMAIN, ML_OPSET, OPSET, Graph, element_type
from widemargin.exporters.onnx.inputs import ROWS, Inputs
from widemargin.exporters.onnx.outputs import task_outputs
from widemargin.exporters.onnx.predictors import kernel_scores
from widemargin.exporters.onnx.terms import features, sum_of_terms
from widemargin.inference.model import TrainedModel
from widemargin.io.table import name_columns
from widemargin.svm.model import KernelModel


def to_onnx(model: TrainedModel) -> bytes:
    """Return the ONNX file of an additive model or a kernel SVM, and refuse any other model."""
    encoder = table_encoder(model, "ONNX")
    needed = set(model.columns)
    columns = [column for column in model.schema.columns if needed.intersection(column.input_names)]
    # Inputs and outputs share one namespace, so beside an input "score" the output is "score (2)".
    predicted = model.task.table(np.zeros((1, model.task.n_scores))).columns
    names = name_columns([*(column.name for column in columns), *predicted])

    graph = Graph(taken=set(names))
    inputs = Inputs(graph, columns)
    if isinstance(model.predictor, KernelModel):
        scores = kernel_scores(graph, model.predictor, features(graph, inputs, encoder))
    else:
        scores = sum_of_terms(graph, inputs, additive_scores(model, "ONNX"))
    outputs = []
    tensors = task_outputs(graph, model.task, scores)
    for name, (tensor, dtype) in zip(names[len(columns) :], tensors, strict=True):
        graph.name(tensor, name)
        outputs.append(helper.make_tensor_value_info(name, element_type(dtype), [ROWS]))

    if sum(len(constant.raw_data) for constant in graph.constants) > MAXIMUM_PROTOBUF:
        raise InputError(
            "This model is over the 2 GB that an ONNX file holds. Train a smaller one."
        )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML_DOMAIN, ML_OPSET)]
    exported: bytes = helper.make_model(
        helper.make_graph(
            graph.nodes, model.training.learner, inputs.declarations, outputs, graph.constants
        ),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),  # the newest is ahead of the runtimes
        producer_name="widemargin",
        producer_version=version("widemargin"),
    ).SerializeToString()
    return exported

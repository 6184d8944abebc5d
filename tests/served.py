"""Running an exported graph on a table, as its user would."""

import numpy as np
import onnx
import onnxruntime
from tokenizers import Tokenizer


def require_old_runtimes_to_open(path):
    """ONNX Runtime 1.20 reads no newer file, and up to 1.24 fails on a transposed matrix of float64."""
    onnx.checker.check_model(model := onnx.load(path), full_check=True)
    assert model.ir_version <= 10 and max(each.version for each in model.opset_import) <= 21
    inferred = onnx.shape_inference.infer_shapes(model).graph
    kinds = {value.name: value.type.tensor_type.elem_type for value in inferred.value_info}
    transposed = {node.output[0] for node in model.graph.node if node.op_type == "Transpose"}
    floats = {name for name in transposed if kinds[name] == onnx.TensorProto.FLOAT}
    cast = {node.output[0] for node in model.graph.node if node.op_type == "Cast" and node.input[0] in floats}
    assert onnx.TensorProto.DOUBLE not in {kinds[name] for name in transposed | cast}


def served(path, rows):
    """Give the graph's outputs by name. Each input is the column of that name, as it stands."""
    require_old_runtimes_to_open(path)
    session, feed = onnxruntime.InferenceSession(path), {}
    for given in session.get_inputs():
        cells = rows[given.name]
        if given.type == "tensor(string)":
            feed[given.name] = cells.astype(str).where(cells.notna(), "").to_numpy(object)
        elif given.type == "tensor(int64)":
            tokenizer = Tokenizer.from_file(str(next(path.parent.glob(f"{path.stem}.*tokenizer.json"))))
            feed[given.name] = np.array([each.ids for each in tokenizer.encode_batch(cells.tolist())])
        else:
            feed[given.name] = cells.to_numpy(float)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True))

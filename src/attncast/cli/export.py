"""`attncast export`"""

from pathlib import Path

from attncast.cli.terminal import print_lines
from attncast.files import validate_output_paths
from attncast.translation import translate


def run_export(model: Path, file: Path, /) -> None:
    """Write a saved model as an ONNX graph, with its scaling, blend and intervals.

    Args:
        model: The model file.
        file: The ONNX file to write.
    """
    from attncast.deploy import graph
    from attncast.forecaster import load

    validate_output_paths([file], inputs=[model])
    inputs = graph.export(load(model), file)
    print_lines(translate(t"Wrote {file}. Its float64 inputs are:"))
    print_lines(*(f"  {name} ({', '.join(map(str, ('batch', *shape)))})" for name, shape in inputs.items()))

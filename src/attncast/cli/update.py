"""`attncast update`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from attncast.cli.flags import add_flags
from attncast.cli.terminal import print_lines
from attncast.config.read_options import ReadOptions
from attncast.files import lock_output, validate_output_paths
from attncast.formatting import format_list
from attncast.translation import translate

if TYPE_CHECKING:
    from attncast.pipeline.update import UpdateResult


@add_flags(ReadOptions)
def run_update(
    model: Path,
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    out: Path | None = None,
    force: Annotated[bool, Parameter(negative=())] = False,
    as_json: Annotated[bool, Parameter(name="--json", negative=())] = False,
    **options: Any,
) -> None:
    """Bring a saved model up to new rows.

    Args:
        model: The model file, which is replaced in one step.
        data: The whole history, or only the rows since the model was saved.
        out: Write the updated model here, and leave the old file as it is.
        force: Accept values that are far larger or smaller than the history.
        as_json: Print the result as JSON.
    """
    from attncast.forecaster import load

    output_path = out or model
    validate_output_paths([output_path], inputs=[data])
    with lock_output(output_path):  # a concurrent update waits, and then loads this one's result
        forecaster = load(model)
        result = forecaster.update(data, force=force, **options)
        forecaster.save(output_path)
    if as_json:
        fields = asdict(result) | {"drift": result.drift, "kept": result.kept, "notes": forecaster.notes}
        print(json.dumps(fields, indent=2))
    else:
        print_lines(*forecaster.notes)
        _print_result(result, bool(forecaster.fitted.model.networks))
        print_lines(translate(t"Wrote {output_path}"))


def _print_result(result: UpdateResult, has_trained_networks: bool) -> None:
    lines = [t"New rows: {result.rows:,}."]
    if result.revised:
        lines.append(t"Earlier values revised: {result.revised:,}.")
    if result.old_error is None or result.new_error is None:
        if has_trained_networks:
            lines.append(t"Weights: unchanged. Networks are fine-tuned once enough new rows have gathered.")
    elif result.kept:
        lines.append(t"Weights: fine-tuned (error {result.new_error:.4g}, against {result.old_error:.4g} before).")
    else:
        lines.append(t"Weights: unchanged (error {result.old_error:.4g}, against {result.new_error:.4g} fine-tuned).")
    lines.append(t"Intervals: {result.widening:.2f} times their fitted width.")
    lines.append(t"Recent errors are {result.error_ratio:.2f} times the backtest's.")
    print_lines(*map(translate, lines))
    if result.drifted_series:
        names = format_list(result.drifted_series)
        print_lines(translate(t"Drift: the errors of {names} have grown. If this lasts, fit again."), style="bold")
    elif result.drift:
        print_lines(translate("Drift: the errors have grown. If this lasts, fit again."), style="bold")

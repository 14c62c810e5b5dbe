from typing import TYPE_CHECKING

from dbnav.cli import _answers as answers
from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._groups import Engine, Reading
from dbnav.cli._report import print_json
from dbnav.errors import DbnavError

if TYPE_CHECKING:
    import numpy as np

TESTED_LAGS = 10


def residuals(
    model: options.ModelArgument,
    files: data.Data,
    *,
    output: answers.Output = None,
    plot: options.Plot = None,
    reading: Reading,
    constants: options.Constants = None,
    engine: Engine,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Check a model by its residuals, which are independent and standard normal if it is right."""
    import numpy as np
    import pandas as pd

    from dbnav.model import load
    from dbnav.plots.predictions import plot_residuals, residual_columns

    loaded, settings = load(model, options.constants(constants)), engine.settings
    answers.check(model, files, output, plot)
    found = data.load(loaded, files, reading, [output, plot], engine.workers).sequences
    with found.naming_places():
        tables = loaded.residuals(found.frames, found.inputs, seed=seed, **settings)
    joined = {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}
    rows = {name: _statistics(values) for name, values in residual_columns(joined).items()}
    if not rows:
        raise DbnavError("the data have no continuous value that the model predicts")
    if as_json:
        print_json({"residuals": rows})
    else:
        print(pd.DataFrame.from_dict(rows, orient="index").to_string(float_format="{:.3f}".format, max_rows=40))
        tests = f"Kolmogorov-Smirnov for normality, Ljung-Box over {TESTED_LAGS} lags"
        print(f"A small p speaks against the model: {tests}.")
    if output:
        answers.write(output, tables, found, {}, as_json)
    if plot:
        answers.save(plot_residuals(joined, title=f"{loaded.name}: residuals"), plot, as_json)


def _statistics(values: "np.ndarray") -> dict[str, float]:
    """One row of the table: the moments of a column of residuals, and the p-values of its two tests."""
    import numpy as np
    from scipy.stats import chi2, kstest

    from dbnav.plots.predictions import autocorrelations

    seen, correlations = values[~np.isnan(values)], autocorrelations(values, TESTED_LAGS)
    pairs = np.maximum(len(seen) - np.arange(1, TESTED_LAGS + 1), 1)
    ljung_box = len(seen) * (len(seen) + 2) * (correlations**2 / pairs).sum()
    return {
        "values": len(seen),
        "mean": float(seen.mean()),
        "deviation": float(seen.std()),
        "autocorrelation": float(correlations[0]),
        "p_normal": float(kstest(seen, "norm").pvalue),
        "p_independent": float(chi2.sf(ljung_box, TESTED_LAGS)),
    }

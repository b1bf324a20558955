"""The imputers on the same hidden cells of real data."""

from functools import partial

import pytest

from bench.imputation_cases import PATTERNS, beijing, ours, physionet, saits


def as_published(**arguments):
    return partial(ours, model="transimputenet", from_interpolation=False, model_args=arguments)


CONTENDERS = {
    "`last_value`": partial(ours, model="last_value"),
    "`linear_interpolation`": partial(ours, model="linear_interpolation"),
    "PyPOTS's SAITS": saits,
    "`Imputer()`": ours,
    "`transimputenet`, alone": as_published(),
}
VARIANTS = {
    "the same, attention across time": as_published(attention="time"),
    "the same, no reconstruction terms": as_published(reconstruction_weight=0),
    "`transimputenet`, from lines": partial(ours, model="transimputenet"),
}
CONTENDERS |= VARIANTS


@pytest.mark.parametrize("name", CONTENDERS)
def test_imputers(tabulate, name):
    def row():
        cells = {"MAE / RMSE": name}
        tasks = {f"Beijing, {pattern}": beijing(pattern) for pattern in PATTERNS}
        tasks["PhysioNet, 10%"] = physionet()
        for title, task in list(tasks.items())[: 2 if name in VARIANTS else None]:
            seconds, filled = CONTENDERS[name](task)
            cells[title] = "{:.3f} / {:.3f}".format(*task.errors(filled)) + f", {seconds:.0f} s"
        return cells

    tabulate("imputers", row)

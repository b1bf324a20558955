import io

import numpy as np
import pandas as pd
import pytest

import tsfast
from tests.cli.test_commands import run


def waves(periods, rows=600, seed=0):
    random, steps = np.random.default_rng(seed), np.arange(rows)
    columns = [np.sin(2 * np.pi * steps / p + random.uniform(0, 6)) for p in periods]
    return pd.DataFrame(
        {f"c{i}": own + random.normal(0, 0.02, rows) for i, own in enumerate(columns)}
    )


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    waves([16] * 3).to_csv(folder / "a.csv", index=False)
    (1e9 + waves([32] * 2)).mask(lambda f: f > 1e9 + 1.03).to_csv(folder / "b.csv", index=False)
    sizes = [word for each in ("d_model=32", "d_ff=32", "e_layers=2") for word in ("--set", each)]
    options = "--input-size", 64, "--max-epochs", 3, "--batch-size", 32, "--save", folder / "model"
    result = run(
        "pretrain", folder / "a.csv", folder / "b.csv", *sizes, *options, "--learning-rate", 0.01
    )
    assert result.exit_code == 0, result.output
    return folder / "model"


def test_zero_shot_imputation_beats_lines(pretrained):
    truth = 5 + 3 * waves([16, 32], seed=1)
    gappy = truth.copy()
    gappy[np.arange(600) % 50 > 42] = np.nan
    imputer = tsfast.Imputer(
        "moment", max_epochs=0, input_size=64, model_args={"pretrained": pretrained}
    )
    ours, lines = (
        (guess - truth).abs().mean(axis=None)
        for guess in (imputer.fit_transform(gappy), gappy.interpolate())
    )
    assert imputer.history_ == []
    assert ours < 0.6 * lines


def test_zero_shot_anomalies_from_the_command_line(pretrained, tmp_path):
    data = waves([16], 900, seed=2)
    data.iloc[800:804] *= -1
    data.to_csv(tmp_path / "data.csv", index=False)
    start = "--model", "moment", "--set", f"pretrained={pretrained}", "--max-epochs", 0
    result = run("detect", tmp_path / "data.csv", "--train-rows", 600, "--input-size", 64, *start)
    assert pd.read_csv(io.StringIO(result.stdout))["score"].idxmax() in range(800, 804)
    assert (
        "would overwrite"
        in run("detect", tmp_path / "data.csv", *start, "--save", pretrained).output
    )


def test_embeddings_tell_shapes_apart_whatever_the_level_and_company(pretrained, tmp_path):
    shapes = waves([16, 32], 300, seed=3).to_numpy()
    table = pd.DataFrame(np.hstack([shapes, shapes * [1e3, 1e-3] + [1e9, 0]])).add_prefix("c")
    vectors = tsfast.embed(table, pretrained).set_index("unique_id").to_numpy()
    np.testing.assert_allclose(vectors[2:], vectors[:2], atol=1e-4)
    assert abs(vectors[0] - vectors[1]).max() > 0.01
    long = table.reset_index(names="ds").melt("ds", var_name="unique_id")[:-279]
    long.to_csv(tmp_path / "long.csv", index=False)
    result = run("embed", tmp_path / "long.csv", "--pretrained", pretrained)
    found = pd.read_csv(io.StringIO(result.stdout), index_col=0).to_numpy()
    np.testing.assert_allclose(found[:3], vectors[:3], atol=1e-4)
    alone = tsfast.embed(table[["c3"]][:21], pretrained).iloc[0, 1:].to_numpy(float)
    np.testing.assert_allclose(found[3], alone, atol=1e-4)


def test_errors_name_the_cause(pretrained):
    with pytest.raises(ValueError, match="unless a pretrained model"):
        tsfast.Imputer("moment", max_epochs=0).fit(waves([8]))
    with pytest.raises(ValueError, match="data set 2 has no series"):
        tsfast.pretrain([waves([8]), waves([8], 20)])
    with pytest.raises(ValueError, match="shorter than 8 rows"):
        tsfast.embed(waves([8], 5), pretrained)

"""The tree trainer and the flat forest, against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import tsfast
from tests.series import noisy_waves
from tsfast.estimators.forest.growing import Labels, grow_forest
from tsfast.estimators.forest.sklearn_trees import decision_trees
from tsfast.ops import window_features

pytestmark = pytest.mark.sanitize


def one_tree(values, y, **options):
    whole = {"n_estimators": 1, "bootstrap": False, "max_features": None, "random_state": 0}
    settings = tsfast.TimeSeriesForest(**whole, **options)._options()
    labels = Labels(*np.unique(y, return_inverse=True))
    forest = grow_forest(np.ascontiguousarray(values.T), labels, settings, "cpp", 2).forest
    return decision_trees(forest, DecisionTreeClassifier(), 1)[0]


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 60},
        {"min_samples_split": 0.15},
        {"min_weight_fraction_leaf": 0.06},
        {"min_impurity_decrease": 0.01},
    ],
    ids=str,
)
def test_a_tree_equals_scikit_learns(cpp, criterion, limits):
    """The limits keep nodes large, so that no two splits tie."""
    x, y = noisy_waves(1500, 24)
    values = x.astype(np.float32).astype(np.float64)
    ours = one_tree(values, y, criterion=criterion, **limits).tree_
    theirs = DecisionTreeClassifier(criterion=criterion, **limits).fit(values, y).tree_
    assert ours.max_depth == theirs.max_depth > 1
    for name in ("children_left", "children_right", "feature", "threshold", "n_node_samples"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in ("impurity", "weighted_n_node_samples", "value"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12)


@given(
    rows=st.integers(2, 120),
    levels=st.sampled_from([1, 2, 5, 10**6]),
    classes=st.integers(1, 9),
    criterion=st.sampled_from(["entropy", "gini"]),
)
def test_every_split_is_the_best_there_is_even_with_ties(cpp, rows, levels, classes, criterion):
    random = np.random.default_rng(rows)
    values, y = random.integers(levels, size=(rows, 4)) * 1.0, random.integers(classes, size=rows)
    ours = one_tree(values, y, criterion=criterion)
    paths = ours.decision_path(values).toarray().astype(bool)

    def cost(tree, node):
        sides = [tree.children_left[node], tree.children_right[node]]
        return tree.impurity[sides] @ tree.n_node_samples[sides] if sides[0] >= 0 else -1

    for node, inside in enumerate(paths.T):
        stump = DecisionTreeClassifier(criterion=criterion, max_depth=1)
        expected = cost(stump.fit(values[inside], y[inside]).tree_, 0)
        assert inside.sum() == ours.tree_.n_node_samples[node]
        assert cost(ours.tree_, node) == pytest.approx(expected, abs=1e-9)


def test_more_rows_than_short_ranks_can_number(cpp):
    random = np.random.default_rng(0)
    values = random.permuted(np.tile(np.arange(500_000.0), (2, 1)), axis=1).T
    y = (values[:, 0] > 4e5) ^ (values[:, 1] > 1e5) ^ (values[:, 0] < 150) & (values[:, 1] % 2 > 0)
    np.testing.assert_array_equal(one_tree(values, y).predict(values), y)


@pytest.mark.parametrize(
    "options",
    [{}, {"max_leaf_nodes": 9}, {"ccp_alpha": 0.02, "class_weight": "balanced_subsample"}],
    ids=str,
)
def test_the_sklearn_engine_gives_scikit_learns_forest(cpu_kernels, options):
    (x, y), (new, _) = noisy_waves(90, 40), noisy_waves(77, 40, seed=1)
    options |= {"n_estimators": 30, "criterion": "entropy", "oob_score": True, "random_state": 3}
    ours = tsfast.TimeSeriesForest(engine="sklearn", **options).fit(x, y)
    theirs = RandomForestClassifier(**options).fit(window_features(x, ours.indices_), y)
    features = window_features(new, ours.indices_)
    np.testing.assert_allclose(ours.predict_proba(new), theirs.predict_proba(features), atol=1e-14)
    np.testing.assert_array_equal(ours.apply(new), theirs.apply(features))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-14)
    (paths, starts), expected = ours.decision_path(new), theirs.decision_path(features)
    np.testing.assert_array_equal(paths.toarray(), expected[0].toarray())
    np.testing.assert_array_equal(starts, expected[1])
    assert ours.oob_score_ == theirs.oob_score_
    for own, other in zip(ours.estimators_, theirs.estimators_, strict=True):
        np.testing.assert_allclose(own.tree_.value, other.tree_.value, atol=1e-14)
        np.testing.assert_array_equal(own.apply(features), other.apply(features))


def test_the_sklearn_engine_rounds_to_float32_as_pyts_does():
    x = np.array([[1.0], [1 + 3 * 2.0**-23]])
    ours = tsfast.TimeSeriesForest(1, bootstrap=False, engine="sklearn").fit(x, [0, 1])
    new = 1 + 2.0**-25 * np.arange(13)[:, None]
    theirs = DecisionTreeClassifier().fit(x, [0, 1])
    np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))


@pytest.mark.parametrize("rows", [1, 7, 600])
def test_predictions_are_the_mean_of_estimators(cpu_kernels, rows):
    forest = tsfast.TimeSeriesForest(70, max_depth=4, random_state=0).fit(*noisy_waves(80, 30))
    assert "estimators_" not in vars(forest)
    new = noisy_waves(rows, 30, seed=1)[0]
    features = window_features(new, forest.indices_)
    expected = np.mean([tree.predict_proba(features) for tree in forest.estimators_], 0)
    np.testing.assert_allclose(forest.predict_proba(new), expected, atol=1e-14)
    np.testing.assert_array_equal(forest.predict_proba(new[-1:]), forest.predict_proba(new)[-1:])


def test_the_forest_is_the_same_for_any_n_jobs(cpp):
    x, y = noisy_waves(200, 30)
    first, *others = (
        tsfast.TimeSeriesForest(40, oob_score=True, random_state=1, n_jobs=jobs).fit(x, y)
        for jobs in (1, 2, 5, -1)
    )
    for other in others:
        np.testing.assert_equal(other._fitted_state(), first._fitted_state())


def test_out_of_bag_scores_are_not_training_scores(cpp):
    x, y = noisy_waves(300, 30, classes=2)
    shuffled = np.random.default_rng(0).permutation(y)
    honest, blind = (
        tsfast.TimeSeriesForest(60, oob_score=True, random_state=0).fit(x, labels)
        for labels in (y, shuffled)
    )
    assert honest.oob_score_ == pytest.approx(honest.score(*noisy_waves(999, 30, 2, 1)), abs=0.06)
    assert blind.oob_score_ < 0.6 < 0.99 < blind.score(x, shuffled)
    np.testing.assert_allclose(honest.oob_decision_function_.sum(1), 1)


def test_bootstrap_sizes_and_class_weights(cpp):
    x, y = noisy_waves(400, 10)[0], np.arange(400) < 40

    def roots(**options):
        forest = tsfast.TimeSeriesForest(50, engine="cpp", random_state=0, **options).fit(x, y)
        return [estimator.tree_ for estimator in forest.estimators_]

    assert np.mean([tree.n_node_samples[0] for tree in roots()]) == pytest.approx(253, abs=4)
    assert {tree.weighted_n_node_samples[0] for tree in roots(max_samples=0.25)} == {100}
    shares = np.mean([tree.value[0, 0] for tree in roots(class_weight="balanced")], 0)
    np.testing.assert_allclose(shares, 0.5, atol=0.02)

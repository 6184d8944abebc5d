import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import make_table
from served import served

import taskwise
from taskwise import TaskwiseError


def make_orders(tasks, seed):
    """Overdispersed counts with many zeros, whose level differs by shop."""
    random, shop = np.random.default_rng(seed), np.arange(tasks).repeat(15)
    price = random.normal(size=len(shop))
    mean = np.exp(random.normal(1.2, 0.7, tasks)[shop] - 0.4 * price)
    orders = random.negative_binomial(4, 4 / (4 + mean))
    return pd.DataFrame({"shop": shop + 1000 * seed, "price": price, "orders": orders})


@pytest.fixture(scope="module")
def orders():
    """The default blend, adapted to five rows of new shops, and their ten other rows."""
    run = taskwise.fit(make_orders(150, 0), task="shop", target="orders", steps=30)
    new = make_orders(400, 1)
    support = new.groupby("shop").head(5)
    return run, run.adapt(support), new.drop(support.index)


def test_each_tail_of_the_default_blend_holds_by_itself(orders):
    _, model, asked = orders
    answer, truths = model.predict_distribution(asked), asked["orders"].to_numpy()
    places = np.random.default_rng(0).uniform(answer.cdf(truths - 1), answer.cdf(truths))  # splits ties
    for share, tolerance in ((0.05, 0.02), (0.25, 0.04)):
        assert (places < share).mean() == pytest.approx(share, abs=tolerance)
        assert (places > 1 - share).mean() == pytest.approx(share, abs=tolerance)


def test_totals_cover_where_independent_rows_would_not(orders):
    run, model, asked = orders
    for shots, adapted in ((5, model), (0, run.adapt())):
        totals = adapted.predict_distribution(asked).total(asked["shop"])
        truths = asked.groupby("shop")["orders"].sum()
        assert totals.keys.tolist() == truths.index.tolist()
        assert 0.85 < truths.between(*totals.quantile([0.05, 0.95]).T).mean() < 0.96, shots
    samples = adapted.predict_distribution(asked[:20]).sample(4000)
    correlations = pd.DataFrame(samples).corr("spearman")
    assert correlations[0][1] > 0.25 > 0.1 > correlations[0][10]  # tasks without support are not one task


def test_all_figures_are_of_one_distribution(orders):
    _, model, asked = orders
    asked = asked[:40]
    answer = model.predict_distribution(asked)
    samples, quantiles = answer.sample(10_000, seed=1), answer.quantile(np.arange(1, 1000) / 1000)
    np.testing.assert_array_equal(answer.mean, model.predict(asked))
    np.testing.assert_array_equal(answer.quantile([0.05, 0.95]), model.predict_interval(asked))
    np.testing.assert_array_equal(samples, answer.sample(10_000, seed=1))
    assert not (samples % 1).any() and samples.min() == 0 and (np.diff(quantiles) >= 0).all()
    np.testing.assert_allclose((samples <= 3).mean(0), answer.cdf(3), atol=0.02)
    total = answer.total(asked["shop"]).total()
    assert total.mean == pytest.approx(answer.mean.sum())
    assert total.quantile(0.9) == pytest.approx(np.quantile(samples.sum(1), 0.9), rel=0.03)


def test_a_row_without_an_answer_is_nan_and_so_is_its_total(orders):
    asked = orders[2][8:12].assign(price=[0, 1000, 0, 0])
    with pytest.warns(taskwise.TaskwiseWarning, match="no number"):
        answer = orders[1].predict_distribution(asked)
    for figures in (answer.mean, answer.quantile(0.5), answer.cdf(1), answer.sample()[0]):
        assert np.isnan(figures).tolist() == [False, True, False, False]
    assert np.isnan(answer.total(asked["shop"]).quantile(0.5)).tolist() == [True, False]
    assert orders[1].predict_table(asked, total_by="shop")["problem"].notna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda answer: answer.quantile([0.5, 95]), "quantile is a probability .* not 95"),
        (lambda answer: answer.quantile(float("nan")), "not nan"),
        (lambda answer: answer.sample(10**9), "1,000,000,000 samples of 20 rows"),
        (lambda answer: answer.sample(0), "whole count"),
        (lambda answer: answer.cdf([1, 2]), "each of the 20 rows"),
        (lambda answer: answer.total("shop"), "each of the 20 rows"),
    ],
)
def test_bad_input_is_named(orders, call, message):
    with pytest.raises(TaskwiseError, match=message):
        call(orders[1].predict_distribution(orders[2][:20]))


def test_the_command_gives_a_saved_models_quantiles_chances_and_totals(orders, cli, tmp_path):
    model, asked = orders[1], orders[2][:30].drop(columns="orders")
    model.save(tmp_path / "model")
    asked.to_csv(tmp_path / "asked.csv", index=False)
    answer, words = model.predict_distribution(asked), ("predict", tmp_path / "model", tmp_path / "asked.csv")
    flags = ("--quantile", 0.975, "--above", 4, "--below", 4)
    for expected, more in ((answer, ()), (answer.total(asked["shop"]), ("--total-by", "shop"))):
        table = pd.read_csv(io.StringIO(cli(*words, *flags, *more).out))
        assert list(table)[-6:] == ["prediction", "lower", "upper", "quantile_97.5", "above_4", "below_4"]
        figures = np.column_stack([expected.quantile(0.975), 1 - expected.cdf(4), expected.cdf(3)])
        np.testing.assert_allclose(table.iloc[:, -3:], figures, atol=1e-5)
    assert table["shop"].tolist() == [1000, 1001, 1002]
    for bad, message in ((("--quantile", 95), "not 95"), (("--total-by", "shops"), "Did you mean 'shop'")):
        ended = cli(*words, *bad)
        assert ended.code == 2 and message in ended.err


def test_quantiles_export(tmp_path):
    table = make_orders(40, 0)
    run = taskwise.fit(table, task="shop", target="orders", learner="gp", steps=10, set={"data.folds": 0})
    model, asked = run.adapt(table[::3]), table
    model.export(tmp_path / "model.onnx", quantile=[0.5, 0.999])
    outputs = served(tmp_path / "model.onnx", asked)
    quantiles = np.column_stack([outputs["quantile_50"], outputs["quantile_99.9"]])
    assert (quantiles == model.predict_distribution(asked).quantile([0.5, 0.999])).mean() > 0.995


def test_evaluate_scores_the_models_own_distribution(orders):
    run, new = orders[0], make_orders(20, 2)
    answer, truths = run.adapt().predict_distribution(new), new["orders"].to_numpy()
    (lower, upper), counts = answer.quantile([0.05, 0.95]).T, np.arange(300)
    crps = sum((answer.cdf(count) - (truths <= count)) ** 2 for count in counts).mean()
    result = run.evaluate(new, shots=0, queries=15, episodes=20)
    assert result.uncertainty["crps"] == pytest.approx(crps, rel=0.01)
    assert result.uncertainty["mae"] == pytest.approx(np.abs(answer.mean - truths).mean(), rel=1e-4)
    assert result.uncertainty["missed_below"] == pytest.approx((truths < lower).mean())
    assert result.uncertainty["missed_above"] == pytest.approx((truths > upper).mean())
    assert "crps" in str(result) and "missed above" in str(result)


def test_a_share_stays_within_its_bounds():
    table = make_table().assign(sales=lambda rows: (rows["sales"] - 40).clip(2, 14))
    settings = {"data.bounds": [2, 14], "data.folds": 3, "validation.calibration_episodes": 30}
    run = taskwise.fit(table, task="shop", target="sales", learner="ridge", steps=30, set=settings)
    answer = run.adapt(table.groupby("shop").head(8)).predict_distribution(table)
    for figures in (answer.mean, answer.quantile([0.001, 0.999]), answer.sample(20)):
        assert figures.min() >= 2 and figures.max() == 14
    with pytest.raises(TaskwiseError, match="holds 15"):
        run.adapt(table.head(3).assign(sales=[13, 14, 15]))


def test_a_stored_model_that_measured_no_correlation_assumes_a_cautious_one():
    folder = Path(__file__).parents[1] / "stored" / "2"
    answer = taskwise.load(folder / "counts-model").predict_distribution(folder / "counts.csv")
    with pytest.warns(taskwise.TaskwiseWarning, match="cautious correlation"):
        assert answer.total().quantile(0.05) < answer.mean.sum() < answer.total().quantile(0.95)

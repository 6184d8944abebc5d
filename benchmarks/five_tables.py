"""`fit`'s defaults on five real tables at 5 shots, against tuned baselines and a statsmodels mixed model.

The five task splits are the folds of `fit`, so each task is tested once, by a model that never saw it.
"""

import sys
import time
import warnings

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.sparse
import torch
from statsmodels.genmod.bayes_mixed_glm import BinomialBayesMixedGLM
from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec
from timing import DATA

import taskwise
from taskwise.data.pool import Pool
from taskwise.evaluation import Evaluation
from taskwise.evaluation.episodes import Scorer
from taskwise.evaluation.exams import Request, held_out_exams
from taskwise.evaluation.table_baselines import TableBaselines, compact, correction
from taskwise.evaluation.tally import Baseline, Tally, Trial

PARKINSONS = {"task": "subject#", "target": "total_UPDRS"}
TABLES = {
    "school": {"task": "school", "target": "score"},
    "computer-survey": {"task": "person", "target": "rating"},
    "parkinsons": PARKINSONS,
    "exam": {"task": "school", "target": "normexam", "drop": "student"},
    "contraception": {"task": "district", "target": "use", "drop": "woman"},
    "parkinsons:ordered": PARKINSONS | {"order": "test_time"},
}


def reml(model: MixedLM) -> tuple[np.ndarray, np.ndarray]:
    """The fixed effects, and the random effects' deviations in units of the noise's.

    `model.fit` stops far from the optimum on these tables, or fails once a variance is zero, which would
    make the baseline weak. Its likelihood is maximised over log deviations instead.
    """
    model.reml, model.cov_pen, model.fe_pen, model._freepat, model._cov_sing = True, None, None, None, 0
    found = scipy.optimize.minimize(
        lambda logs: (-model.loglike(np.exp(logs)), -model.score(np.exp(logs)) * np.exp(logs)),
        np.full(model.k_vc, -1.5),
        jac=True,
        bounds=[(-6, 4)] * model.k_vc,
        tol=1e-6,
    )
    return model.get_fe_params(np.zeros((0, 0)), np.exp(2 * found.x))[0], np.exp(found.x)


def mixed_model(train: Pool, test: Pool) -> Baseline:
    """A random intercept and an independent random slope for each column that varies within tasks."""
    train, test = compact(train), compact(test)
    x, asked = (np.column_stack([np.ones(len(pool.rows)), pool.rows]) for pool in (train, test))
    tasks, groups = list(train.members.values()), np.zeros(len(x), int)
    for number, rows in enumerate(tasks):
        groups[rows] = number
    _, triangle, order = scipy.linalg.qr(x, mode="economic", pivoting=True)
    fixed = order[np.abs(triangle.diagonal()) > 1e-4 * abs(triangle[0, 0])]
    random = [0, *np.flatnonzero(np.max([np.ptp(x[rows], axis=0) for rows in tasks], 0))]
    if train.classes:
        indicator = scipy.sparse.csr_array((np.ones(len(x)), (np.arange(len(x)), groups)))
        design = scipy.sparse.hstack([indicator * x[:, [column]] for column in random]).tocsr()
        which = np.repeat(np.arange(len(random)), len(tasks))
        np.random.seed(0)
        found = BinomialBayesMixedGLM(train.targets, x[:, fixed], design, which).fit_vb()
        mean, scales = np.outer(asked[:, fixed] @ found.fe_mean, [0, 1]), np.exp(found.vcp_mean)
    else:
        matrices = [[x[rows][:, [column]] for rows in tasks] for column in random]
        parts = VCSpec([str(column) for column in random], [[["x"]] * len(tasks)] * len(random), matrices)
        slopes, scales = reml(MixedLM(train.targets, x[:, fixed], groups, exog_vc=parts))
        mean = (asked[:, fixed] @ slopes)[:, None]
    mean, z = torch.tensor(mean).float(), torch.tensor(asked[:, random] * scales).float()

    def predict(episodes: taskwise.Episodes) -> torch.Tensor:
        """The random effects' posterior mode. A penalty of 1 is a standard normal prior."""
        support, query = episodes.support.inputs, episodes.query.inputs
        return mean[query] + z[query] @ correction(episodes, z[support], mean[support], 1.0)

    return predict


def compare(name: str) -> None:
    started = time.perf_counter()
    run = taskwise.fit(DATA / "tables" / f"{name.partition(':')[0]}.csv", **TABLES[name])
    print(f"\n{name}: fit in {time.perf_counter() - started:.0f} s, with {run._record.losses}")
    tally, shape = Tally(), Request.of(run.config, {"shots": 5}).shape
    for part in held_out_exams(run._record.tested, run._training_data()):
        baselines = TableBaselines(part.train).on(part.test, shape)
        baselines["mixed model"] = mixed_model(part.train, part.test)
        trained = part.trained
        trial = Trial(Scorer.of(trained.meta, part.test), trained.targets, trained.calibration, baselines)
        tally.add(trial, shape, 40 * len(part.test.members), seed=0)
    classes = run.metalearner.problem.classification
    result = Evaluation.of(tally, "accuracy" if classes else "rmse", "out-of-fold tasks", classes)
    rival, best = min((result.log_loss or result).baselines.items(), key=lambda item: item[1].mean)
    change, half = 100 * best.difference / best.mean, 100 * best.difference_ci95 / best.mean
    verdict = "worse" if change - half > 1 else "better" if change + half < -1 else "level"
    print(f"{result}\nAgainst {rival}: {change:+.1f}% ± {half:.1f}, {verdict}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or TABLES:
        compare(name)

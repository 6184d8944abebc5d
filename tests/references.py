"""Each learner for one task, in NumPy, SciPy or scikit-learn, from its textbook definition."""

import copy

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import Ridge


def prototype(x, y, q, psi):
    means = (y * psi["weights"][:, None]).T @ x / (y.T @ psi["weights"])[:, None]
    return -psi["temperature"] * (((q[:, None] - means) * psi["gates"]) ** 2).sum(2)


def gaussian(x, y, q, psi):
    x, q, weights = x * psi["gates"], q * psi["gates"], psi["weights"]
    means = np.array([np.average(x, 0, weights * member) for member in y.T])
    scatter = sum(w * np.outer(r, r) for w, r in zip(weights, x - y @ means, strict=True))
    metric = np.linalg.inv(np.eye(x.shape[1]) + scatter / psi["shrinkage"])
    return -psi["temperature"] * np.einsum("qkd,de,qke->qk", q[:, None] - means, metric, q[:, None] - means)


def reconstruction(x, y, q, psi, positions=2):
    """Each query's descriptors are regressed, one by one, on those of a class's examples."""
    maps, asked = (rows.reshape(len(rows), -1, positions) for rows in (x, q))
    pooled, pooled_asked = (
        m.mean(2) / np.linalg.norm(m.mean(2), axis=1, keepdims=True) for m in (maps, asked)
    )
    means = np.array([np.average(pooled, 0, psi["weights"] * member) for member in y.T])
    directions = (means - means.mean(0)) / np.linalg.norm(means - means.mean(0), axis=1, keepdims=True)
    logits = psi["pooled"] * (pooled_asked - means.mean(0)) @ directions.T
    for k, member in enumerate(y.T > 0):
        pool = np.hstack(maps[member] * np.sqrt(psi["weights"][member])[:, None, None])
        for n, query in enumerate(asked):
            fit = Ridge(float(psi["penalty"]) * member.sum(), fit_intercept=False).fit(pool, query)
            logits[n, k] -= ((query - psi["gain"] * fit.predict(pool)) ** 2).sum()
    return psi["temperature"] * logits


def ridge(x, y, q, psi):
    model = Ridge(float(psi["penalty"]), fit_intercept=False).fit(x * psi["gates"], y, psi["weights"])
    return model.predict(q * psi["gates"]).reshape(len(q), -1) * psi.get("temperature", 1)


def logistic(x, y, q, psi):
    x, weights, shape = x * psi["gates"], psi["weights"][:, None], (x.shape[1], y.shape[1])

    def objective(flat):
        w = flat.reshape(shape)
        value = -(weights * y * log_softmax(x @ w, 1)).sum() + psi["penalty"] * (w**2).sum()
        return value, (x.T @ (weights * (softmax(x @ w, 1) - y)) + 2 * psi["penalty"] * w).ravel()

    found = minimize(objective, np.zeros(shape).ravel(), jac=True, method="BFGS", options={"gtol": 1e-11})
    return psi["temperature"] * (q * psi["gates"]) @ found.x.reshape(shape)


def svm_dual(gram, y, cost):
    """Accelerated projected gradient. Each row is projected by bisection on its multiplier."""
    hessian, bounds = gram + np.eye(len(gram)), cost[:, None] * y
    top = np.linalg.eigvalsh(hessian)[-1]

    def projected(rows):
        low, high = (rows - bounds).min(1, keepdims=True), rows.max(1, keepdims=True)
        for _ in range(55):
            middle = (low + high) / 2
            over = np.minimum(rows - middle, bounds).sum(1, keepdims=True) > 0
            low, high = np.where(over, middle, low), np.where(over, high, middle)
        return np.minimum(rows - high, bounds)

    a = ahead = np.zeros_like(y)
    for _ in range(int(25 * top**0.5) + 20):
        a, before = projected(ahead - (hessian @ ahead - y) / top), a
        ahead = a + (top**0.5 - 1) / (top**0.5 + 1) * (a - before)
    return a


def svm(x, y, q, psi):
    x = x * psi["gates"]
    return psi["temperature"] * (q * psi["gates"]) @ x.T @ svm_dual(x @ x.T, y, psi["cost"] * psi["weights"])


def bilevel(x, y, q, psi):
    x, q = (np.column_stack([rows, np.ones(len(rows))]) for rows in (x, q))
    w = np.zeros((x.shape[1], y.shape[1]))
    for _ in range(5):
        errors = 2 * (x @ w - y) if y.shape[1] == 1 else softmax(x @ w, 1) - y
        w -= psi["rate"] * x.T @ (errors * psi["weights"][:, None]) / len(x)
    return q @ w


def fitted_network(body, x, y, psi):
    """An ordinary module, trained with PyTorch's own SGD."""
    network = torch.nn.Sequential(
        copy.deepcopy(body), torch.nn.Linear(len(psi["start.head.weight"].T), y.shape[1])
    ).double()
    for name, weight in network.named_parameters():
        start = psi["start." + ("body" if name[0] == "0" else "head") + name[1:]]
        weight.data.copy_(torch.from_numpy(start).expand_as(weight))
    optimiser, x, y = (
        torch.optim.SGD(network.parameters(), float(psi["rate"])),
        torch.from_numpy(x),
        torch.from_numpy(y),
    )
    for _ in range(5):
        optimiser.zero_grad()
        each = (network(x) - y)[:, 0] ** 2 if y.shape[1] == 1 else -(network(x).log_softmax(1) * y).sum(1)
        (each * torch.from_numpy(psi["weights"])).mean().backward()
        optimiser.step()
    return network


def kernel(x, y, q, psi):
    rows = []
    for point in q:
        near = psi["weights"] * np.exp(-((x - point) ** 2).sum(1) / psi["width"] ** 2)
        rows.append(psi["scale"] * near @ y / (near.sum() + 1e-6))
    return np.array(rows)


def gp(x, y, queries, psi):
    return process(x, y[:, 0], queries, psi)[0][:, None]


def process(x, y, queries, psi):
    """The Student-t process's means and deviations, from its joint covariance written out entry by entry."""
    rows, count = np.vstack([x, queries]), len(x)
    inputs = 0.2 * np.column_stack([rows, np.ones(len(rows))])
    mean = inputs @ psi["mean"][:, 0]
    loudness, noisiness = np.exp(4 * np.tanh(inputs @ psi["scaling"] / 4)).T
    slopes = np.diag((5 * psi["gates"]) ** 2) + psi["factors"] @ psi["factors"].T
    kernel = inputs @ slopes @ inputs.T + psi["gain"] ** 2 * np.outer(mean, mean)
    gaps = rows[:, None] - rows
    smooth, rough = (
        np.sqrt(((gaps / lengths) ** 2).sum(2) + 1e-8) for lengths in psi["lengths"].reshape(2, -1)
    )
    curves = np.stack([(1 + smooth) * np.exp(-smooth), np.exp(-rough)], 2) @ psi["amplitudes"] ** 2
    kernel += np.outer(loudness, loudness) * curves
    noise = (psi["noise"] * noisiness) ** 2 + 1e-6 * kernel.diagonal()
    joint = kernel + np.diag(noise / np.concatenate([psi["weights"], np.ones(len(queries))]))
    inverse, cross, residuals = np.linalg.inv(joint[:count, :count]), joint[count:, :count], y - mean[:count]
    variance = (joint[count:, count:] - cross @ inverse @ cross.T).diagonal()
    inflation = (psi["firmness"] + residuals @ inverse @ residuals) / (psi["firmness"] + count)
    return mean[count:] + cross @ inverse @ residuals, np.sqrt(inflation * variance)

"""Pareto fronts and their hypervolume. Larger is better in every objective."""

import numpy as np


def on_front(points: np.ndarray) -> np.ndarray:
    """Return a mask of the (n, objectives) points that no other point dominates.

    >>> on_front(np.array([[1, 3], [2, 2], [1, 2], [3, 0]])).tolist()
    [True, True, False, True]
    """
    is_kept = np.ones(len(points), bool)
    for row in np.lexsort(points.T)[::-1]:
        if is_kept[row]:
            is_kept &= (points > points[row]).any(1) | (points == points[row]).all(1)
    return is_kept


def undominated_boxes(points: np.ndarray, reference: np.ndarray, most: float = np.inf) -> np.ndarray:
    """Cut the region above `reference` that no point dominates into disjoint boxes.

    Args:
        points: (n, objectives).
        reference: (objectives,) the least values that count.
        most: Once there are this many boxes, the remaining points are ignored. Those that dominate the most
            come first.

    Returns:
        (2, boxes, objectives) the lower and the upper corners. An upper one may be infinite.
    """
    boxes = np.stack([reference, np.full(len(reference), np.inf)])[:, None]
    front = points[on_front(points)]
    for point in front[np.argsort(-(front - reference).clip(0).prod(1))]:
        if boxes.shape[1] >= most:
            break
        is_cut = (boxes[0] < point).all(1)
        parts, rest = [boxes[:, ~is_cut]], boxes[:, is_cut]
        for axis, value in enumerate(point):  # what lies above the point here, and below it on earlier axes
            above = rest[:, rest[1, :, axis] > value]
            above[0, :, axis] = value
            parts.append(above)
            rest[1, :, axis] = rest[1, :, axis].clip(max=value)
        boxes = np.concatenate(parts, 1)
    return boxes


def hypervolumes(points: np.ndarray) -> np.ndarray:
    """Return the volume of the unit cube that the first 1, 2, ... of these points dominate.

    >>> hypervolumes(np.array([[0.5, 1.0], [1.0, 0.5], [0.2, 0.2]])).tolist()
    [0.5, 0.75, 0.75]
    """
    return np.array([hypervolume(points[: count + 1]) for count in range(len(points))])


def hypervolume(points: np.ndarray) -> float:
    """Return the volume of the unit cube that these points dominate."""
    lower, upper = undominated_boxes(points, np.zeros(points.shape[1])).clip(0, 1)
    return 1 - float((upper - lower).prod(1).sum())

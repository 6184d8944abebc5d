from made import QUICK, make_table

import taskwise


def test_no_fold_trains_on_the_tasks_that_it_is_scored_on(table_run):
    folds = taskwise.load(table_run)._record.folds
    assert sorted(name for fold in folds for name in fold.split.test) == [f"{n:03}" for n in range(30)]
    assert not any(set(fold.split.train) & set(fold.split.test) for fold in folds)


def test_fit_chooses_a_bending_model_where_a_line_will_not_do():
    table = make_table(tasks=12, rows=40)
    table["sales"] = 10 * (table["price"].abs() > 0.7) + table["sales"] / 20
    run = taskwise.fit(table, task="shop", target="sales", steps=60, set=QUICK | {"data.folds": 3})
    assert run.config.encoder.name == "trees"

import taskwise


def test_every_public_name_exists():
    assert [getattr(taskwise, name).__name__ for name in taskwise.__all__] == taskwise.__all__

import own_network
import pandas as pd
import pytest


@pytest.mark.parametrize("network", ["gru", "attention"])
def test_your_own_network_scores_the_same_after_saving_and_loading(network, tmp_path, capsys):
    texts = [(f"word{label} other{n} " + "again " * (n % 3), label) for label in range(25) for n in range(8)]
    pd.DataFrame(texts, columns=["text", "label"]).astype(str).to_csv(tmp_path / "texts.csv", index=False)
    own_network.main(str(tmp_path / "texts.csv"), network, steps=2)
    _, trained, loaded = (line[18:] for line in capsys.readouterr().out.splitlines())
    assert trained == loaded
    assert float(trained.partition("%")[0]) > 40

import json

from support.toy_study import toy_study


def test_selection_finds_the_planted_wavelengths(cli, tmp_path):
    study = toy_study(tmp_path / "toy")
    found = json.loads(cli("study", "select", study.path, "--json")[1])
    assert found["order_nm"][0] in (720, 790) and sorted(found["order_nm"]) == [720, 790, 850]
    assert found["errors"][found["kept"] - 1] < 0.02
    assert found["best_pairs"][0]["error"] < 0.03 and found["paper_pair"] is None
    assert "From 3 blocks" in cli("study", "select", study.path)[1]

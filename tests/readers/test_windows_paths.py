import pytest

from lesionscope.app.common.settings import read_toml


@pytest.mark.parametrize(
    "typed", [r"C:\Users\ann\model.onnx", r"D:\new\best.onnx", r"\\nas\runs", r".\tuned.onnx", r"runs\b.onnx"]
)
def test_a_windows_path_in_double_quotes_is_told_how_to_be_written(tmp_path, typed):
    path = tmp_path / "plan.toml"
    path.write_text(f'version = 1\nmodel = "{typed}"  # ours\n')
    with pytest.raises(ValueError, match="line 2") as refusal:
        read_toml(path)
    advised = str(refusal.value).rpartition(": ")[2]
    path.write_text(f"model = {advised}")
    assert read_toml(path) == {"model": typed}


def test_doubled_backslashes_real_escapes_and_comments_pass(tmp_path):
    path = tmp_path / "plan.toml"
    path.write_text(r'model = "C:\\new\\a.onnx"  # not "C:\new"' + "\n" + r'note = "one\ntwo"')
    assert read_toml(path) == {"model": r"C:\new\a.onnx", "note": "one\ntwo"}

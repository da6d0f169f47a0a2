import onnxruntime
import pytest
from support.recordings import bare_rig

from lesionscope.app.control.machine import Machine
from lesionscope.app.control.messages import Alive, Event
from lesionscope.models.catalogue import find_model
from lesionscope.models.runtime import CPU, Network

MODEL = find_model("live", (780, 775))


def test_the_default_is_the_cpu():
    assert Network(MODEL).provider == Network(MODEL, provider="cpu").provider == CPU


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("listed", ["AzureExecutionProvider", "CUDAExecutionProvider"])
def test_a_provider_that_cannot_run_the_model_is_never_replaced_by_the_cpu(monkeypatch, listed):
    """Azure's runs no operator. CUDA's is listed, as without its libraries, but does not start."""
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this build may really have a GPU")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [listed, CPU])
    with pytest.raises(ValueError, match=listed):
        Network(MODEL, provider=listed)


def test_the_provider_is_in_the_status_and_a_warning_is_given_once():
    machine = Machine(bare_rig(), True, lambda: 0.0)
    for seen_s in range(3):
        machine.report(Alive(name="processor", seen_s=seen_s, provider=CPU, warning="it cannot keep up"))
    assert [each.text for each in machine.outbox if isinstance(each, Event) and each.text] == [
        "Warning: it cannot keep up"
    ]
    assert machine.status().provider == CPU

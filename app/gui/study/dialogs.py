"""The form of each command that the study's window runs."""

import itertools
from pathlib import Path

from PyQt6.QtWidgets import QWidget

from ....models.catalogue import listed
from ...study.recipe import METHODS, PAPER_ORDER_NM, default_pair_nm
from ...study.schedule import lesion_state, remaining, unfinished_blocks
from ...study.status import collecting_s, duration
from ...study.store import Study
from .forms import Form

WAVELENGTHS = "Wavelengths (nm)", "--wavelengths"
UNLESS_STATED = "if the file does not say"
FILE_HINTS = (
    (*WAVELENGTHS, UNLESS_STATED),
    ("Pixel size (mm)", "--pixel-mm", "if it holds ready images"),
    ("Array's name", "--variable", "if it holds several arrays"),
    ("Axes", "--axes", "such as wavelength,z,x or time,element,wavelength"),
    ("Element pitch (mm)", "--pitch-mm", UNLESS_STATED),
    ("Sampling rate (MHz)", "--rate-mhz", UNLESS_STATED),
    ("Centre frequency (MHz)", "--centre-mhz", UNLESS_STATED),
    ("Sound speed (m/s)", "--sound-speed", UNLESS_STATED),
    ("Averages", "--averages", "if it was averaged elsewhere"),
)
MODES = {"": "As the file says", "photoacoustic": "Photoacoustic", "echo": "Echoes"}
BUDGETS = {"quick": "Quick", "standard": "Standard", "paper": "As in the paper", "gpu": "For a GPU"}


def new(parent: QWidget) -> Form:
    form = _design(Form(parent, "Create", "The defaults are those of Wu et al."), 19, "690:950:5")
    form.text("Lesions in each", "--lesions", 3)
    return form


def simulate(parent: QWidget) -> Form:
    text = "A labelled study of simulated blocks. It tests the steps, and says nothing about real tissue."
    form = _design(Form(parent, "Simulate", text), 6, listed(PAPER_ORDER_NM))
    form.text("Seed", "--seed", 0)
    return form


def _design(form: Form, blocks: int, wavelengths: str) -> Form:
    form.path("New or empty folder", "study", kind="folder")
    form.text(*WAVELENGTHS, wavelengths, "780,775 or FIRST:LAST:STEP")
    form.text("Averages", "--averages", 100)
    form.text("Also keep averages of", "--fewer-averages", "1,8", "1,8, or: none")
    form.text("Blocks of tissue", "--blocks", blocks)
    return form


def collect(parent: QWidget, study: Study, block: str, rig: str) -> Form:
    if not (block and remaining(study, block)):
        block = (unfinished_blocks(study) or [study.new_block_name()])[-1]
    step = remaining(study, block)[0]
    when = "before ablation" if step.name == "0" else f"after lesion {step.name}"
    imaging_s = collecting_s(study.design, len(step.missing_nm()))
    text = f"Next is {block}, {when}: about {duration(imaging_s)}. The laser will fire."
    form = _on_rig(Form(parent, "Collect", text), block, rig)
    if step.wavelengths_nm:
        form.flag("Leave this one unfinished: the next lesion has been made", "--skip")
    elif lesion_state(step) != "made":
        form.flag(f"Lesion {step.name} has been made, and has cooled", "--lesion-made")
    form.path("Plan", "--plan", hint="optional: makes the block's remaining lesions", needed=False)
    form.flag("Arm: the plan will emit HIFU", "--arm")
    return form


def retake(parent: QWidget, block: str, rig: str) -> Form:
    text = "Of a block's latest acquisition. The old takes are kept. The laser will fire."
    form = _on_rig(Form(parent, "Retake", text), block, rig)
    form.text(*WAVELENGTHS, hint="780,775", needed=True)
    return form


def _on_rig(form: Form, block: str, rig: str) -> Form:
    form.path("Rig file", "--rig", rig)
    form.text("Block in the bath", "--block", block, needed=True)
    return form


def import_file(parent: QWidget, study: Study | None, block: str) -> Form:
    text = (
        "IPASC, a Verasonics workspace, or channel data or images as arrays. "
        "A new or empty folder becomes a study that fits the file."
    )
    form = Form(parent, "Import", text)
    form.path("Study", "study", study.path if study else "", kind="folder")
    form.path("File", "file")
    form.text("Block", "--block", block or (study.new_block_name() if study else "block-01"), needed=True)
    form.text("Lesions so far", "--acquisition", 0)
    form.path("Mask", "--mask", hint="optional PNG", needed=False)
    for label, option, hint in FILE_HINTS:
        form.text(label, option, hint=hint)
    form.path("Pulse energies", "--energies", hint="optional table", needed=False)
    form.choice("Channel data is", "--mode", MODES, "")
    form.flag("It is the B-mode of an imported acquisition", "--bmode")
    form.flag("Supersede an acquisition that exists", "--retake")
    return form


def add(parent: QWidget, study: Study, block: str) -> Form:
    form = Form(parent, "Add frames", "Frames of one piece of tissue must all go in one block.")
    form.path("Recording", "recording", kind="folder")
    form.text("Block", "--block", block or study.new_block_name(), needed=True)
    form.text("At (s)", "--at", hint="12,30.5; by default, every 10 s")
    return form


def train(parent: QWidget, study: Study) -> Form:
    pair_nm = default_pair_nm(study.wavelengths_nm)
    text = (
        "Train on the labelled blocks, and score on some that are held out. Fine-tuning the shipped live "
        "network takes a minute or two, and suits a few blocks. A time estimate comes first."
    )
    form = Form(parent, "Train", text)
    form.choice("Method", "--method", METHODS, "live")
    form.text(*WAVELENGTHS, listed(pair_nm), "in firing order, or: all", needed=True)
    form.choice("Budget", "--preset", BUDGETS, "standard")
    form.path("Fine-tune", "--start", hint="optional: a model file, or the word shipped", needed=False)
    form.path("Model to write", "--output", _fresh(study, "model", ".onnx"), kind="save")
    return form


def report(parent: QWidget, study: Study) -> Form:
    form = Form(parent, "Report", "Train and compare every method, and write one HTML page.")
    form.choice("Budget", "--preset", BUDGETS, "quick")
    form.flag("Use this study's best wavelengths, not the paper's", "--own-order")
    form.path("Page to write", "--output", _fresh(study, "report", ".html"), kind="save")
    return form


def _fresh(study: Study, stem: str, suffix: str) -> Path:
    paths = (study.path / f"{stem}-{number}{suffix}" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())

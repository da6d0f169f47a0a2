"""lesionscope study train"""

import argparse
import shlex
import sys
from pathlib import Path

from ...common.writing import check_output
from ...study.recipe import METHODS, NETWORKS, PRESETS, SETTINGS, ModelRecipe, default_pair_nm
from .. import options
from . import _learning

LASER_HZ = 20
USUAL_OPTIONS = {"preset": "standard", "steps": None, "hold_out": 0.2, "family": "usual", "seed": 0}


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser(
        "train",
        help="train or fine-tune an ablation model (needs the train extra)",
        description="Train an ablation model and score it on held-out blocks. "
        "Run an interrupted command again to resume it.",
    )
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("study", nargs="?", type=Path, metavar="STUDY", help="a labelled study")
    source(
        "--simulate", type=options.between(int, 1, 5000), metavar="BLOCKS", help="or fresh simulated blocks"
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the ONNX model to write")
    add("--method", choices=METHODS, default="live", help="default live: our fast network")
    add(
        "--wavelengths",
        type=_learning.wavelengths,
        metavar="NM,NM",
        help="in the order that the rig fires them, or `all` (default 780,775, or a study's first two; "
        "a live network on simulated blocks learns random sets)",
    )
    add("--preset", choices=PRESETS, default="standard", help="the training budget (default standard)")
    add(
        "--steps", type=options.between(int, 1, 10**7), help="batches for a network, in place of the preset's"
    )
    add("--start", metavar="MODEL", help="fine-tune this file, or `shipped`: the method's shipped network")
    add(
        "--hold-out",
        type=options.between(float, 0, 0.9),
        default=0.2,
        metavar="SHARE",
        help="of the blocks, kept for scoring (default 0.2)",
    )
    for name, (method, title, chosen, _) in SETTINGS.items():
        kind = options.between(type(chosen), 1e-3, 10**5)
        add(f"--{name}", type=kind, metavar="N", help=f"for {method}: {title} (default {chosen:g})")
    add("--sweep", action="store_true", help="for nn, svm and forest: first print F1 against each setting")
    _learning.add_family(parser)
    add(
        "--cache",
        type=Path,
        metavar="DIR",
        help="with --simulate: keep blocks and checkpoints here for reuse",
    )
    add("--seed", type=options.seed, default=0)
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    settings = {name: value for name in SETTINGS if (value := getattr(args, name))}
    _check_options(args, settings)
    check_output(args.output, overwrite=args.overwrite)
    from ....models.catalogue import find_model
    from ...study import samples
    from ...study.store import PAPER_WAVELENGTHS_NM, Study

    if args.study:
        study = Study(args.study)
        wavelengths_nm = _chosen_nm(args.wavelengths, study.wavelengths_nm)
        source = samples.StoredBlocks(study, wavelengths_nm)
        blocks, held = samples.split(list(source.blocks), args.seed, args.hold_out)
    else:
        at_random = args.method == "live" and args.wavelengths is None
        wavelengths_nm = () if at_random else _chosen_nm(args.wavelengths, PAPER_WAVELENGTHS_NM)
        source = samples.Simulated(args.family)
        blocks, held = samples.simulated_split(args.simulate, args.seed, args.hold_out)
    if args.method != "live":
        samples.require_spectrum(wavelengths_nm)
    start = None
    if args.start:
        start = find_model(args.method if args.start == "shipped" else args.start, wavelengths_nm)
    recipe = ModelRecipe(args.method, wavelengths_nm, args.preset, args.steps, start, args.seed, settings)

    _learning.require_training()
    from ...study.sweeps import sweeps
    from ...study.train import train_model

    if args.cache:
        args.cache.mkdir(parents=True, exist_ok=True)
    if args.sweep:
        for sweep in sweeps(recipe, samples.BalancedPixels.draw(source, blocks, wavelengths_nm, args.seed)):
            print(f"Validation F1 against {SETTINGS[sweep.setting].title}:")
            for value, f1 in zip(SETTINGS[sweep.setting].values, sweep.f1, strict=True):
                print(f"  {value:6g}  {f1:.2%}")
    command = _command(args, recipe)
    model = train_model(recipe, source, blocks, held, args.output, command=command, cache=args.cache)
    print(f"Wrote {args.output}")
    if warning := model.pace_warning(LASER_HZ):
        print(f"lesionscope: warning: {warning}", file=sys.stderr)


def _check_options(args: argparse.Namespace, settings: dict[str, float]) -> None:
    misplaced = [name for name in settings if SETTINGS[name].method != args.method]
    if args.method not in NETWORKS:
        misplaced += [name for name in ("steps", "start") if getattr(args, name)]
    if args.sweep and all(each.method != args.method for each in SETTINGS.values()):
        misplaced.append("sweep")
    if misplaced:
        raise ValueError(f"--{misplaced[0]} does not apply to the method {args.method}")
    if args.study and (args.cache or args.family != "usual"):
        raise ValueError("--cache and --family apply only to --simulate")
    if args.method == "live" and args.family != "usual":
        raise ValueError(
            "the live network's simulated blocks are of a wide family of their own: "
            "make a study with `study simulate --family`, and train on that"
        )


def _command(args: argparse.Namespace, recipe: ModelRecipe) -> str:
    """The command that rebuilds the model. It has names for paths, since a model file gets passed around."""
    from ....models.catalogue import listed

    words: list[object] = ["lesionscope", "study", "train"]
    words += [args.study.resolve().name] if args.study else ["--simulate", args.simulate]
    words += ["--method", args.method]
    if recipe.wavelengths_nm:
        words += ["--wavelengths", "all" if args.wavelengths == () else listed(recipe.wavelengths_nm)]
    if args.start:
        words += ["--start", Path(args.start).name]
    for name, usual in USUAL_OPTIONS.items():
        if getattr(args, name) != usual:
            words += [_flag(name), getattr(args, name)]
    for name, value in recipe.settings.items():
        words += [_flag(name), value]
    words += ["-o", args.output.name]
    return shlex.join(map(str, words))


def _chosen_nm(asked_nm: tuple[float, ...] | None, offered_nm: tuple[float, ...]) -> tuple[float, ...]:
    return default_pair_nm(offered_nm) if asked_nm is None else asked_nm or offered_nm


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")

"""`lesionscope train-breast`: fine-tune the breast network, or train it anew."""

import argparse
from pathlib import Path

from ...common.extras import require_extra
from ...common.writing import check_output
from ..options import Subparsers, add_overwrite_option, between, seed


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "train-breast",
        help="fine-tune the breast network on your images and masks",
        description="Fine-tune the breast network. Run an interrupted command again to resume it.",
    )
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="FOLDER", help="with scans, masks and maybe cases.csv")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the ONNX model to write")
    start = parser.add_mutually_exclusive_group().add_argument
    start("--start", type=Path, metavar="FILE", help="the model to fine-tune (default: the shipped one)")
    start(
        "--imagenet", action="store_true", help="start from the two published encoders, which are downloaded"
    )
    add("--blend", type=Path, metavar="FILE", help="average the pixel outliner with this model's")
    add("--steps", type=between(int, 1, 10**6), default=300, help="of 8 images each (default 300)")
    add("--learning-rate", type=between(float, 1e-7, 0.01), default=1e-4, metavar="RATE", help="default 1e-4")
    add(
        "--hold-out",
        type=between(float, 0, 0.9),
        default=0.2,
        metavar="SHARE",
        help="each patient group's chance of being kept for scoring (default 0.2)",
    )
    add("--credit", default="", metavar="TEXT", help="whose images these are, for the model card")
    add("--seed", type=seed, default=0)
    add_overwrite_option(parser, "FILE")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    require_extra("train", "torch", "onnx", "onnxscript", "safetensors", "huggingface_hub")
    from ....models.breast.network import SHIPPED
    from ...breast.training import Recipe, train_model

    check_output(args.output, overwrite=args.overwrite)
    start = None if args.imagenet else args.start or SHIPPED
    recipe = Recipe(
        args.folders, start, args.steps, args.learning_rate, args.hold_out, args.seed, args.credit, args.blend
    )
    train_model(recipe, args.output, print)
    print(f"Use it with: lesionscope breast IMAGES -o DIR --model {args.output}")

"""lesionscope report"""

import argparse
from pathlib import Path

from .. import options


def add_parser(subparsers: options.Subparsers) -> None:
    text = "write a report on one recording or across several, as HTML or PDF, or its measurements as CSV"
    parser = subparsers.add_parser("report", help=text, description=text)
    parser.add_argument(
        "folders", type=Path, nargs="+", metavar="DIR", help="a recording, or a folder of recordings"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=".html, .pdf or .csv")
    parser.add_argument("--model", help="measure the lesions again with live, paper or an ONNX file")
    parser.add_argument(
        "--every-map",
        action="store_true",
        help="CSV: a row for each lesion in each map, not for each sonication",
    )
    options.add_overwrite_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...formats.reports.writing import write_report

    write_report(
        args.folders, args.output, model=args.model, every_map=args.every_map, overwrite=args.overwrite
    )
    print(f"Wrote {args.output}")

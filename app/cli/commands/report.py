"""lesionscope report"""

import argparse
from pathlib import Path

from ...common.writing import check_output
from .. import options


def add_parser(subparsers: options.Subparsers) -> None:
    text = "write a recording's report as HTML or PDF, or its lesion measurements as CSV"
    parser = subparsers.add_parser("report", help=text, description=text)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a recording")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=".html, .pdf or .csv")
    parser.add_argument(
        "--every-map",
        action="store_true",
        help="CSV: a row for each lesion in each map, not for each sonication",
    )
    options.add_overwrite_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if (kind := args.output.suffix.lower()) not in (".html", ".htm", ".pdf", ".csv"):
        raise ValueError(f"{args.output} must end in .html, .pdf or .csv")
    if args.every_map and kind != ".csv":
        raise ValueError("--every-map goes with an output that ends in .csv")
    check_output(args.output, overwrite=args.overwrite)
    from ...recording.reader import Recording

    with Recording(args.folder) as recording:
        if kind == ".csv":
            from ...formats.reports.measurements import write_csv

            write_csv(recording, args.output, every_map=args.every_map)
        else:
            from ...formats.reports.account import account_of, write_html

            if kind == ".pdf":
                from ...formats.reports.pdf import write_pdf

                write_pdf(account_of(recording), args.output)
            else:
                write_html(account_of(recording), args.output)
    print(f"Wrote {args.output}")

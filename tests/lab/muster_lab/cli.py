"""The command line of tests/lab/cluster."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from muster_lab import controller, kueue, measurements, muster_image, programs, serve, spark
from muster_lab.console import run_command
from muster_lab.neighbours import runner


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/lab/cluster", description="A local Kubernetes cluster.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in (
        ("install", "install what serve needs"),
        ("serve", "run a cluster until stdin closes, and print its paths as one line of JSON"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("--real-node", action="store_true", help="with a real kubelet; needs root")
        command.add_argument("--spark", action="store_true", help="with the Spark images; needs --real-node")
        if name == "serve":
            alone = "in a network namespace with no way out, as with --real-node; needs root"
            command.add_argument("--isolated", action="store_true", help=alone)
            newer = "with mutating admission policies and other features that are on from 1.36, as LAB_NEXT=1 does"
            command.add_argument("--next", action="store_true", help=newer)
            more = "one more flag for the API server, as in --api-flag=--v=4; may be repeated"
            command.add_argument("--api-flag", action="append", default=[], metavar="FLAG", help=more)
            image = f"with this binary as the image {muster_image.TAG}; needs --real-node"
            command.add_argument("--muster", type=Path, metavar="PATH", help=image)
            loaded = "with the image in this archive, as `image` makes it; needs --real-node"
            command.add_argument("--image", type=Path, metavar="FILE", help=loaded)
            stored = "with these objects in etcd from the start, one a line as JSON; not with --real-node"
            command.add_argument("--restore", type=Path, metavar="FILE", help=stored)
    summary = "install Spark releases and Java, and print their folders as one line of JSON"
    commands.add_parser("spark", help=summary, description=summary).add_argument("versions", nargs="+")
    summary = f"build the whole Dockerfile on stand-in base images, as {muster_image.TAG}; needs root"
    commands.add_parser("image", help=summary, description=summary).add_argument("archive", type=Path)
    summary = "install a program, and print its path"
    commands.add_parser("tool", help=summary, description=summary).add_argument("name", choices=programs.TOOLS)
    summary = "run your Kueue beside a running cluster, until stdin closes"
    peer = commands.add_parser("kueue", help=summary, description=kueue.__doc__)
    peer.add_argument("state", type=Path, help="the folder that serve printed")
    peer.add_argument("binary", type=Path, help="Kueue's manager")
    peer.add_argument("config", type=Path, help="the config/ folder of the same release")
    summary = "run another neighbour that you have built beside an isolated cluster, until stdin closes"
    peer = commands.add_parser("neighbour", help=summary, description=runner.__doc__)
    peer.add_argument("state", type=Path, help="the folder that serve printed")
    peer.add_argument("name", choices=runner.RECIPES)
    measurements.add_commands(commands)
    args = parser.parse_args()
    if args.command in ("install", "serve") and args.spark and not args.real_node:
        parser.error("--spark needs --real-node")
    if args.command == "serve" and (args.muster or args.image) and not args.real_node:
        parser.error("--muster and --image need --real-node")
    if args.command == "serve" and args.restore and (args.real_node or args.isolated):
        parser.error("--restore does not go with --real-node or --isolated")

    if args.command == "install":
        serve.install(with_node=args.real_node, with_spark=args.spark)
    elif args.command == "serve":
        muster = controller.binary(args.muster) if args.muster else None
        serve.serve(
            with_node=args.real_node,
            with_spark=args.spark,
            isolated=args.isolated,
            next_features=args.next,
            api_flags=args.api_flag,
            muster=muster,
            image=args.image,
            stored=args.restore,
        )
    elif args.command == "image":
        muster_image.from_source(args.archive)
    elif args.command == "kueue":
        kueue.serve(args.state, args.binary, args.config)
    elif args.command == "neighbour":
        runner.serve(args.state, args.name)
    elif args.command == "tool":
        print(programs.tool(args.name))
    elif args.command == "spark":
        print(json.dumps(spark.install(args.versions)))
    else:
        measurements.report(args)


if __name__ == "__main__":
    run_command(main)

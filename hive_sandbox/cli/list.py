import argparse
import time

from hive_sandbox.cli.context import Context, format_table, print_json
from hive_sandbox.cli.image_targets import image_supply
from hive_sandbox.engine.images.catalog import current_images
from hive_sandbox.engine.images.supply import BASE
from hive_sandbox.plan import names
from hive_sandbox.text import duration, size


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--check", action="store_true", help="also ask npm for newer versions")


def run(args: argparse.Namespace, context: Context) -> int:
    supply, agents = image_supply(context), context.user_settings.agents
    images = dict(sorted(current_images(supply.podman).items()))
    own = [agents[name] for name, image in images.items() if name in agents and image.origin != "custom"]
    published = supply.published_versions(own, names.image(own[0].name)) if args.check and own else {}
    outdated = {name: supply.why_outdated(i, images.get(BASE), published.get(name, "")) for name, i in images.items()}
    if args.json:
        print_json(
            images=[
                {
                    "name": f"hive-{name}",
                    "id": image.id,
                    "cliVersion": image.version or None,
                    "size": image.size,
                    "created": image.created,
                    "origin": image.origin,
                    "outdated": outdated[name] or None,
                }
                for name, image in images.items()
            ]
        )
    elif images:
        rows = (
            (
                f"hive-{name}",
                i.version or "-",
                size(i.size),
                duration(time.time() - i.created),
                i.origin,
                outdated[name] or "no",
            )
            for name, i in images.items()
        )
        print(format_table(("IMAGE", "VERSION", "SIZE", "AGE", "ORIGIN", "OUTDATED"), rows))
    else:
        context.say("no images yet; `hive run AGENT` or `hive build` makes them")
    return 0

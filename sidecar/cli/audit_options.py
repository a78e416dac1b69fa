"""Options that `audit` and `report` share."""

import click


def attributes_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


stage_option = click.option(
    "--stage",
    type=click.Choice(["recommendation", "decision", "action"]),
    default="action",
    show_default=True,
    help="Whose choice is judged: the model's, the policy's, or what was done in the end.",
)
given_option = click.option("--given", metavar="ATTR", help="Also compare within each value of this attribute.")
evidence_option = click.option(
    "--evidence",
    type=click.Choice(["best", "independent", "all"]),
    default="best",
    show_default=True,
    help="What counts as the truth. The best is independent evidence, if there is enough.",
)
flow_option = click.option("--flow", metavar="NAME", help="Follow cases through this flow of the settings.")

"""What the estimate itself shows: too few steps, or a result far from the closed form."""

from collections.abc import Iterator, Sequence

from innocap.analysis.findings.sample import Finding
from innocap.capacity.intervals import quote
from innocap.capacity.split import Split

TOLERANCE = 0.1
"""Of the smaller of C_ip and C_i: what parts a few percent off their nominal values can do."""
LEAST_GAP = 0.003
SIZED_IN_CAPACITY = ("drift", "dropout", "hum", "outlier", "pickup", "repeated_noise", "timing")
BEYOND_THEORY = ("aliasing", "clipping", "no_fading_memory")


def too_few_steps(split: Split, steps: int) -> Iterator[Finding]:
    """`steps` counts all inputs."""
    if split.steps_needed:
        bound = "a lower" if split._errors.left >= 0 else "an upper"
        yield Finding(
            "too_few_steps",
            f"the readout changes so slowly that {steps:,} steps are too few for its "
            f"{split.rank:,} directions, so C_ip is only {bound} bound",
            split.steps_needed,
            f"record {split.steps_needed:,} steps or more over all inputs, or use fewer features",
        )


def far_from_theory(split: Split, theory: float, found: Sequence[Finding]) -> Iterator[Finding]:
    """A gap that neither chance, tolerances nor the flaws already `found` account for."""
    if any(finding.code in BEYOND_THEORY for finding in found):
        return
    low, high = split.c_ip_interval
    gap = theory - split.c_ip
    chance = 2 * (high - split.c_ip if gap > 0 else split.c_ip - low)
    flaws = 2 * sum(finding.size for finding in found if finding.code in SIZED_IN_CAPACITY)
    if abs(gap) <= flaws + max(chance, TOLERANCE * min(theory, split.rank - theory), LEAST_GAP):
        return
    if any(finding.code == "drift" for finding in found):
        cause = "the circuit has drifted away from its nominal values"
    elif gap > 0:
        cause = "more noise or less drive reaches the circuit than the settings say"
    else:
        cause = "less noise or more drive reaches the circuit than the settings say"
    yield Finding(
        "far_from_theory",
        f"C_ip is {quote(split.c_ip, split.c_ip_interval)}, and the closed form of the bench's "
        f"circuit gives {theory:.4g}; either {cause}, or [circuit] does not describe it",
        abs(gap),
        "run `innocap check` for the wiring and the generator's load setting, and `innocap tune` "
        "to measure the gains and the circuit; then correct the bench file",
    )
